"""Keeps what a version cannot hold: a `record` of the values, in an `annotation` of the object."""
