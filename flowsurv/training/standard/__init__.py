"""Training the standard model."""
