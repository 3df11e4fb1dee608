"""Tries a changed CRD on a cluster's objects. `judging.py` tells the story.

One scan shows each object to `losses`, `conversion` and `writes`, or to `rules` if those change it.
"""
