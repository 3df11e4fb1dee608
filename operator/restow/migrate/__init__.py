"""Moves a CRD's objects to its storage version. `steps.py` tells the story."""
