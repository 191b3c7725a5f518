"""The device, threads, progress, jobs and the folders that FlowSurv uses."""
