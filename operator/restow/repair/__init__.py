"""Mend what still names a version that is old, unserved or gone."""
