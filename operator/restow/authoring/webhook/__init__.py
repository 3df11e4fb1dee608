"""`restow webhook` serves conversions by rules. `server` tells the story."""
