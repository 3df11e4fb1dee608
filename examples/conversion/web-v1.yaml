apiVersion: example.com/v1
kind: Server
metadata:
  name: web
spec:
  image: web:1.4
  replicas: 3
  host: web.example.com
  port: 8080
  zones: [north, south]
  timeoutSeconds: 30
  restartPolicy: OnFailure
  tier: gold
  volumes:
    - {name: data, mountPath: /data, readOnly: true}
