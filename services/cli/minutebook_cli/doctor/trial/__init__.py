"""`doctor --try`: a small real conversation with each model."""
