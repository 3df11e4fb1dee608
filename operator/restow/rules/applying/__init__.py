"""Applies checked rules to an object. `direction` gives the order in which they act."""
