"""Says where each CRD stands, and writes nothing. `survey` tells the story."""
