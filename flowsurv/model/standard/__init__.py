"""The default model: linear scores, and a small network for what they cannot express."""
