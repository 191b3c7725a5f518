"""Bring in a cohort, and look after those that are kept."""

from flowsurv.dashboard.data_page import show

show()
