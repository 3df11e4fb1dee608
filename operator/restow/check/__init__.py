"""Judges a release of CRDs before it is applied.

`live_check.py` tells the story on a cluster, and `comparing.py` without one. They ask of each CRD:

- `differences/`: what do the two definitions say by themselves?
- `apply/`: will the installer's apply go through, and what will it leave or delete?
- `objects/`: what happens to each object that exists? The guard asks only this and the first.
- `version_users.py` and `manifests.py`: who still depends on what goes?

The answers gather in a `CheckedCrd`.
"""
