"""A trained model on disk: its card, its weights and its held-out results."""
