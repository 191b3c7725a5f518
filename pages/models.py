"""Every model's card."""

from flowsurv.dashboard.models_page import show

show()
