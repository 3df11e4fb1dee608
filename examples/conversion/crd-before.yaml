# The release that users run today.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servers.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Server, plural: servers, singular: server}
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
