"""Attention, flows, the hazard head and the losses: torch only, no files."""
