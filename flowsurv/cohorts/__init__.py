"""Cohort folders, and the recipes that build the public and simulated ones."""
