"""Turns a repository's pins into the CRDs that they install, with the user's helm and kustomize.

`releases` tells the story: `survey` finds the `parts` of each revision, and those that differ are rendered.
The files are untrusted. A program sees only copies of them, made through `revisions`.
"""
