apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: migrations.restow.dev
spec:
  group: restow.dev
  scope: Cluster
  names: {kind: Migration, plural: migrations, singular: migration}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: CRD, type: string, jsonPath: .spec.crd}
        - {name: From, type: string, jsonPath: .status.columns.from}
        - {name: To, type: string, jsonPath: .status.to}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Progress, type: string, jsonPath: .status.columns.progress}
        # As a date, a time in the future would print as <invalid>.
        - {name: Retire-After, type: string, jsonPath: .status.retireAfter}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: >-
            A Migration rewrites every object of a CRD in its storage version, prunes status.storedVersions
            and, after a rollback window, stops serving old versions.
          type: object
          required: [spec]
          properties:
            spec:
              description: The CRD to migrate, and what may be given up.
              type: object
              required: [crd]
              properties:
                crd:
                  description: The CRD's full name, such as widgets.example.com. It cannot be changed.
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$'
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: it cannot be changed; create another Migration
                storageVersion:
                  description: >-
                    The version to store objects in. Default: the CRD's storage version.
                    If it differs, restow proves every object and then moves the storage flag, once.
                  type: string
                  maxLength: 63
                  pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'
                retire:
                  description: >-
                    Versions to stop serving once the rollback window has passed and nothing uses them.
                    Default: none.
                  type: array
                  maxItems: 50
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    maxLength: 63
                    pattern: '^[a-z]([-a-z0-9]*[a-z0-9])?$'
                rollbackWindow:
                  description: >-
                    How long the versions in retire stay served after the prune.
                    A Go duration that may also use d for days, such as 90m or 14d.
                  type: string
                  default: 14d
                  pattern: '^(0|([0-9]{1,5}(\.[0-9]{1,9})?(d|h|ms|m|s|us|µs|ns)|[0-9]{6,9}(ms|m|s|us|µs|ns)){1,8})$'
                allowLoss:
                  description: >-
                    Paths whose values may be lost, each with everything below it, such as spec.validation.
                    [*] is any list item, and "*" alone is everything.
                  type: array
                  maxItems: 100
                  items:
                    type: string
                    maxLength: 400
                    pattern: '^((^|\.)([A-Za-z0-9_$@/:-]+|\*)|\[([0-9]{1,9}|\*|"([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")\])+$'
                skipChecks:
                  description: >-
                    Checks to do without. Conversion is the proof of a webhook before the flag moves;
                    the others are those that hold a version's retirement.
                  type: array
                  x-kubernetes-list-type: set
                  items:
                    type: string
                    enum: [Traffic, Writers, OwnerReferences, HelmReleases, ManagedElsewhere, Conversion]
                maxRate:
                  description: "Objects a second. Default: adapt to the API server."
                  type: number
                  # A fractional minimum would be rounded down for a whole number, and so let 0 through.
                  x-kubernetes-validations:
                    - {rule: self >= 0.01, message: it must be 0.01 or more}
                suspend:
                  description: While true, nothing is written or unserved. Progress is kept.
                  type: boolean
                  default: false
            status:
              description: Where the Migration stands, and all that the operator needs to resume it.
              type: object
              # So that Flux does not take a Migration for ready before the operator has seen it.
              default: {observedGeneration: -1, phase: Pending}
              properties:
                observedGeneration:
                  description: The generation of the spec that this status describes.
                  type: integer
                  format: int64
                phase:
                  description: Waiting is the rollback window. Blocked needs a person, and is retried.
                  type: string
                  enum: [Pending, Migrating, Waiting, Blocked, Completed, Superseded]
                reason:
                  description: Why it is in this phase, in one word.
                  type: string
                message:
                  description: What is happening, and what to do about it.
                  type: string
                from:
                  description: The versions that objects were stored in.
                  type: array
                  items: {type: string}
                to:
                  description: The version that objects are to be stored in.
                  type: string
                columns:
                  description: Text for the columns of kubectl get.
                  type: object
                  additionalProperties: {type: string}
                progress:
                  description: Counts of the CRD's objects.
                  type: object
                  properties:
                    total: {description: All objects., type: integer}
                    done: {description: Objects that are stored in the new version., type: integer}
                    blocked: {description: Objects that were left as they are., type: integer}
                    blockedByReason:
                      description: The blocked objects, counted by reason.
                      type: object
                      additionalProperties: {type: integer}
                blockedObjects:
                  description: The first 20 blocked objects. They name paths, never values.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace: {description: Empty for a cluster-scoped object., type: string}
                      name: {description: The object's name., type: string}
                      reason:
                        description: DataLoss, InvalidInTarget, ConversionFailed, Rejected or NamespaceMissing.
                        type: string
                      paths: {description: The fields at fault., type: array, items: {type: string}}
                      message: {description: The cause and the fix., type: string}
                findings:
                  description: What blocks objects, one entry for each cause.
                  type: array
                  items:
                    type: object
                    properties:
                      reason: {description: As in blockedObjects., type: string}
                      subject: {description: The path or the refusal that the objects share., type: string}
                      count: {description: How many objects., type: integer}
                      example: {description: One of them., type: string}
                      message: {description: The cause and the fix., type: string}
                      command: {description: A command that fixes or shows it., type: string}
                warnings:
                  description: What blocks nothing, but is worth knowing.
                  type: array
                  items:
                    type: object
                    properties:
                      reason: {description: The kind of warning., type: string}
                      message: {description: What happened., type: string}
                writers:
                  description: Field managers that wrote through an old version, as recorded before relabelling.
                  type: array
                  items: {type: string}
                prunedAt:
                  description: When status.storedVersions was pruned. The rollback window starts here.
                  type: string
                  format: date-time
                retireAfter:
                  description: When the rollback window ends.
                  type: string
                  format: date-time
                windowSeconds:
                  description: The rollback window that the deadlines were worked out with.
                  type: number
                retirements:
                  description: One entry for each version in spec.retire.
                  type: array
                  items:
                    type: object
                    properties:
                      version: {description: The version., type: string}
                      state:
                        description: Pending, Unserved, Retired, ServedAgain, ManagedElsewhere or OwnerReferences.
                        type: string
                      prunedAt: {description: When its window began., type: string, format: date-time}
                      after: {description: When its window ends., type: string, format: date-time}
                      unservingAtGeneration:
                        description: The CRD's generation before restow unserved it, so that it does so only once.
                        type: integer
                        format: int64
                      baselines:
                        description: The version's request count on each API server process.
                        type: array
                        items:
                          type: object
                          properties:
                            server: {description: "The process, by its start time.", type: string}
                            requests: {description: Its count., type: integer, format: int64}
                            since: {description: The count has stood still since then., type: string}
                            rose: {description: False if restow only began to look then., type: boolean}
                      checks:
                        description: The last result of each retirement check.
                        type: array
                        items:
                          type: object
                          properties:
                            name: {description: As in spec.skipChecks., type: string}
                            result: {description: "passed, skipped, watching, failed or unreadable.", type: string}
                            message: {description: What was seen and what to do., type: string}
                            responsible: {description: Who holds the version., type: array, items: {type: string}}
                crdUID:
                  description: The UID of the CRD, which tells it from one created again under its name.
                  type: string
                flagMoved:
                  description: Whether the storage flag has been on the new version.
                  type: boolean
                movingAtGeneration:
                  description: The CRD's generation before restow moves the flag, so that it does so only once.
                  type: integer
                  format: int64
                checkpoint:
                  description: Where the pass goes on after a restart. Only the operator reads it.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                conditions:
                  description: Migrated and Retired, for kubectl wait; Ready, Reconciling and Stalled, for Flux.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {description: The condition's name., type: string}
                      status: {description: Whether it holds., type: string, enum: ["True", "False", Unknown]}
                      reason: {description: "Why, in one word.", type: string}
                      message: {description: "Why, in full.", type: string}
                      observedGeneration: {description: The generation it describes., type: integer, format: int64}
                      lastTransitionTime: {description: When status changed., type: string, format: date-time}
