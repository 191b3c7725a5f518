"""Gene profiles: read, name, group, scale."""
