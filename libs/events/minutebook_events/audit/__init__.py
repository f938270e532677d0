"""The rules for looking at, holding and erasing what belongs to someone else."""
