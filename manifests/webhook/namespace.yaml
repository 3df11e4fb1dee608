apiVersion: v1
kind: Namespace
metadata:
  name: restow-webhook
  labels:
    pod-security.kubernetes.io/enforce: restricted
