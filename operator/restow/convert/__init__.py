"""`restow convert`: moves manifests to another version. `converting` tells the story."""
