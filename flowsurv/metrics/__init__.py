"""Statistics on rows of predictions. They know no model."""
