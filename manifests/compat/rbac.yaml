apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: restow-compat}
rules:
  - {apiGroups: [migration.k8s.io], resources: [storageversionmigrations], verbs: [get, list, watch]}
  # restow's admission policy lets it write this status only where it has the verb "serve".
  - {apiGroups: [migration.k8s.io], resources: [storageversionmigrations/status], verbs: [patch, serve]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: restow-compat}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: restow-compat}
subjects: [{kind: ServiceAccount, name: restow, namespace: restow-system}]
