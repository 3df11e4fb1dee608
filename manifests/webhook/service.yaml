apiVersion: v1
kind: Service
metadata:
  name: restow-webhook
spec:
  ports:
    - {name: https, port: 443, targetPort: https}
