"""The Migration resource, and the operator's decisions about it. `lifecycle` tells one's life in order."""
