"""Users' tables, size limits, downloads, and writing that survives a kill or a full disk."""
