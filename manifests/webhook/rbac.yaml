apiVersion: v1
kind: ServiceAccount
metadata:
  name: restow-webhook
---
# It reads schemas, and never an object: the API server brings those.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: restow-webhook
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: restow-webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: restow-webhook
subjects:
  - kind: ServiceAccount
    name: restow-webhook
