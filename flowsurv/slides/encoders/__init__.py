"""The networks that turn tiles into features, and their weights."""
