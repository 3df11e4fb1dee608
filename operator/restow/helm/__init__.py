"""Judges the user's own Helm command (`checking.py`), and upgrades around it (`upgrading.py`)."""
