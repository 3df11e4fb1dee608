# The release that adds v1. It still stores v1alpha1, so it can be rolled back.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servers.example.com
  annotations:
    cert-manager.io/inject-ca-from: restow-webhook/restow-webhook
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Server, plural: servers, singular: server}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      clientConfig:
        service: {namespace: restow-webhook, name: restow-webhook, path: /convert}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                image: {type: string}
                size: {type: integer, minimum: 0}
                hostPort: {type: string}
                zone: {type: string}
                timeout: {type: string}
                restart: {type: string, enum: [always, never]}
                debug: {type: boolean}
                volumes:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      path: {type: string}
            status:
              type: object
              properties:
                ready: {type: integer}
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                image: {type: string}
                replicas: {type: integer, minimum: 0}
                host: {type: string}
                port: {type: integer}
                zones: {type: array, items: {type: string}}
                timeoutSeconds: {type: integer}
                restartPolicy: {type: string, enum: [Always, OnFailure, Never]}
                tier: {type: string}
                volumes:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      mountPath: {type: string}
                      readOnly: {type: boolean}
            status:
              type: object
              properties:
                readyReplicas: {type: integer}
                address: {type: string}
