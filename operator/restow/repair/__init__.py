"""Mends what still names a version that is old, unserved or gone. `repairing` tells the story."""
