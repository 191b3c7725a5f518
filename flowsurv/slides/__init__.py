"""From a slide to a bag of tile features: open, find tissue, tile, encode, store."""
