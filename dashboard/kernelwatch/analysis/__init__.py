"""Pure functions over results: speedup, roofline, changes and their causes."""
