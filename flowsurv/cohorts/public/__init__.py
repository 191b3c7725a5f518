"""The TCGA recipes and the simulator."""
