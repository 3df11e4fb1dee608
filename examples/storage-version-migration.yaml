apiVersion: migration.k8s.io/v1alpha1
kind: StorageVersionMigration
metadata:
  name: widgets
spec:
  resource: {group: example.com, version: v1, resource: widgets}
