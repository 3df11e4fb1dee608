"""Puts back the values and objects that a backup saved. `restoring` tells the story."""
