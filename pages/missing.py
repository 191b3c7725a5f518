"""What is lost when an input is missing."""

from flowsurv.dashboard.missing_page import show

show()
