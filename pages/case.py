"""One patient's prediction."""

from flowsurv.dashboard.case_page import show

show()
