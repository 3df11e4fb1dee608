apiVersion: v1
kind: Service
metadata:
  name: restow-metrics
  labels: {app.kubernetes.io/name: restow}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: restow}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: restow
  labels: {app.kubernetes.io/name: restow}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: restow}
  endpoints:
    - port: metrics
