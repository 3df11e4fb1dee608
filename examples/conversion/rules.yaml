group: example.com
kind: Server
hub: v1
versions:
  v1alpha1:
    - rename: {from: spec.size, to: spec.replicas}
    - split: {from: spec.hostPort, separator: ":", to: [spec.host, spec.port]}
    - toList: {from: spec.zone, to: spec.zones}
    - toNumber: {from: spec.timeout, to: spec.timeoutSeconds}
    - mapValues: {from: spec.restart, to: spec.restartPolicy, values: {always: Always, never: Never}}
    - rename: {from: "spec.volumes[*].path", to: "spec.volumes[*].mountPath"}
    - rename: {from: status.ready, to: status.readyReplicas}
