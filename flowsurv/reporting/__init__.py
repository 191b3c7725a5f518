"""Figures, reports, exports and subgroups, for every interface."""
