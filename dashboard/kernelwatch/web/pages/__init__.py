"""Each page is a function from a visit to components."""
