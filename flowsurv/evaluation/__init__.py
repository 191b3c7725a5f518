"""Statistics on held-out predictions."""
