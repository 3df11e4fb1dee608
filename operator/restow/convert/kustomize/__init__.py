"""Keeps what kustomize builds the same. Flux and Argo CD embed the same patches.

Kustomize skips in silence what matches nothing. So there is one rule: every step of every kustomization must
select the same resources afterwards, and do the same to them. It moves with its manifests, or holds them.

`overlays` finds what each step reaches, `selectors` and `proofs` apply the rule, and `ties` hold back.
"""
