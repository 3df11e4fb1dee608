"""The write stores a proven object again, and keeps its owners. `rewriter.py` tells the story."""
