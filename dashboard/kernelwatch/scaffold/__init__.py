"""Set another repository up to be tracked."""
