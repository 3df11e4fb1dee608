"""Tells which encryption keys objects are stored under. `survey` tells the story."""
