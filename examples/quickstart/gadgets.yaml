apiVersion: example.com/v1alpha1
kind: Gadget
metadata: {name: plain}
spec: {size: 1}
---
apiVersion: example.com/v1alpha1
kind: Gadget
metadata: {name: vintage}
spec: {size: 2, legacy: keep me}
