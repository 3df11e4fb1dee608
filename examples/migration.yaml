apiVersion: restow.dev/v1alpha1
kind: Migration
metadata:
  name: widgets-to-v1
spec:
  crd: widgets.example.com
  storageVersion: v1
  retire: [v1alpha1]
  rollbackWindow: 14d
