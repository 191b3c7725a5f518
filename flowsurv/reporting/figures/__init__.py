"""Figures, colours and words that the dashboard and the report share."""
