apiVersion: v1
kind: Namespace
metadata:
  name: restow-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
