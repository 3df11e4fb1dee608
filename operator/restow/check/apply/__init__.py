"""Foresees what the installer's apply of a release does. `examining.py` tells the story."""
