"""The parts of a study of a trained model on a cohort: scoring, added value, peers and recalibration."""
