"""The programs that FlowSurv is timed against. They import nothing of it."""
