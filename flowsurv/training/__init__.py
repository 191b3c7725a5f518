"""Fitting one fold, and cross-validating a cohort."""
