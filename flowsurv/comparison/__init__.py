"""The experiments of `flowsurv compare`, and the tables that they write."""
