"""Models that turn each modality into tokens, and recover the missing tokens through flows, as the paper does."""
