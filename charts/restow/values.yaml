# The image that you built and pushed. None is published.
image: restow
imagePullSecrets: []

# Flags for `restow operator`, such as --auto=opt-in or --rollback-window=30d.
args: []

# false: the operator can touch only the CRDs that `restow rbac` is run for.
wildcard: true
# true: serve kube-storage-version-migrator's StorageVersionMigration.
compat: false
# true: add a ServiceMonitor, alert rules and a Grafana dashboard.
monitoring: false

replicas: 2
# Merged over the defaults of manifests/base/deployment.yaml.
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
