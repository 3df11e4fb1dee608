# A small share of the API server, which it cannot exceed: under load, restow queues and others do not.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: restow
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    borrowingLimitPercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 200}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: restow
spec:
  matchingPrecedence: 8500 # before the schema for all service accounts
  priorityLevelConfiguration: {name: restow}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: restow, namespace: restow-system}}]
      resourceRules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"], clusterScope: true, namespaces: ["*"]}]
      nonResourceRules: [{nonResourceURLs: ["*"], verbs: ["*"]}]
---
# Renewing the Lease must not wait behind the rewrites.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: restow-lease
spec:
  matchingPrecedence: 8499
  priorityLevelConfiguration: {name: workload-low}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: restow, namespace: restow-system}}]
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: ["*"], namespaces: [restow-system]}
