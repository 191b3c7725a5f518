"""Held-out survival by predicted risk."""

from flowsurv.dashboard.cohort_page import show

show()
