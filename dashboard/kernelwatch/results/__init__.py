"""Read asv result files and git history into one table."""
