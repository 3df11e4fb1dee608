apiVersion: example.com/v1alpha1
kind: Server
metadata:
  name: web
spec:
  image: web:1.4
  size: 3
  hostPort: web.example.com:8080
  zone: north
  timeout: "30"
  restart: always
  volumes:
    - {name: data, path: /data}
---
# Nobody updates this one's manifest, and v1 has no place for three of its values.
apiVersion: example.com/v1alpha1
kind: Server
metadata:
  name: forgotten
spec:
  size: 1
  hostPort: "[::1]:80"
  timeout: never
  debug: true
