"""Converts objects between versions by declarative rules, with no I/O. `conversion` tells the story."""
