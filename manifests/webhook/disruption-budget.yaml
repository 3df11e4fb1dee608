apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: restow-webhook
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: restow-webhook}
