"""A user's cohort: outcomes, covariates, genes and bags, read and checked."""
