"""Train a model on a cohort."""

from flowsurv.dashboard.train_page import show

show()
