"""Every reason that a report or a Migration gives. `report/reasons.toml` explains each."""

import enum


class Gravity(enum.Enum):
    """Says what a reason usually does. A command may weigh one otherwise, as `--strict` does."""

    BLOCKS_OBJECT = enum.auto()
    BLOCKS = enum.auto()
    UNPROVEN = enum.auto()
    WARNS = enum.auto()
    INFORMS = enum.auto()


class Reason(enum.StrEnum):
    """Those that block an object stand in the order in which they name one that has several."""

    gravity: Gravity

    def __new__(cls, name: str, gravity: Gravity) -> "Reason":
        member = str.__new__(cls, name)
        member._value_, member.gravity = name, gravity
        return member

    DATA_LOSS = "DataLoss", Gravity.BLOCKS_OBJECT
    INVALID_IN_TARGET = "InvalidInTarget", Gravity.BLOCKS_OBJECT
    CONVERSION_FAILED = "ConversionFailed", Gravity.BLOCKS_OBJECT
    REJECTED = "Rejected", Gravity.BLOCKS_OBJECT
    NAMESPACE_MISSING = "NamespaceMissing", Gravity.BLOCKS_OBJECT
    OWNER_GONE = "OwnerGone", Gravity.BLOCKS_OBJECT
    HELM_RELEASE_BUSY = "HelmReleaseBusy", Gravity.BLOCKS_OBJECT
    HELM_RELEASE_UNREADABLE = "HelmReleaseUnreadable", Gravity.BLOCKS_OBJECT
    NO_PLACE_FOR_VALUE = "NoPlaceForValue", Gravity.BLOCKS_OBJECT
    OBJECT_DELETED = "ObjectDeleted", Gravity.BLOCKS_OBJECT
    OBJECT_RECREATED = "ObjectRecreated", Gravity.BLOCKS_OBJECT
    EDITED_SINCE = "EditedSince", Gravity.BLOCKS_OBJECT
    LOSS_UNKNOWN = "LossUnknown", Gravity.BLOCKS_OBJECT
    OBJECT_FROZEN = "ObjectFrozen", Gravity.BLOCKS_OBJECT
    APPLY_BROKEN = "ApplyBroken", Gravity.BLOCKS_OBJECT
    INVALID_CONVERSION = "InvalidConversion", Gravity.BLOCKS_OBJECT
    LEFT_BY_RULES = "LeftByRules", Gravity.BLOCKS_OBJECT

    CRD_NOT_FOUND = "CRDNotFound", Gravity.BLOCKS
    MOVE_UNFINISHED = "MoveUnfinished", Gravity.BLOCKS
    VERSION_NOT_FOUND = "VersionNotFound", Gravity.BLOCKS
    STORAGE_VERSION_NOT_SERVED = "StorageVersionNotServed", Gravity.BLOCKS
    RETIRES_STORAGE_VERSION = "RetiresStorageVersion", Gravity.BLOCKS
    STILL_STORED = "StillStored", Gravity.BLOCKS
    UNPROVABLE = "Unprovable", Gravity.BLOCKS
    MANAGED_ELSEWHERE = "ManagedElsewhere", Gravity.BLOCKS
    VERSION_IN_USE = "VersionInUse", Gravity.BLOCKS
    MISSING_PERMISSION = "MissingPermission", Gravity.BLOCKS
    WEBHOOK_UNAVAILABLE = "WebhookUnavailable", Gravity.BLOCKS
    WEBHOOK_CERTIFICATE_INVALID = "WebhookCertificateInvalid", Gravity.BLOCKS
    STRANDED_OBJECTS = "StrandedObjects", Gravity.BLOCKS
    CHILDREN_UNREADABLE = "ChildrenUnreadable", Gravity.BLOCKS
    NOT_ESTABLISHED = "NotEstablished", Gravity.BLOCKS
    TERMINATING = "Terminating", Gravity.BLOCKS
    CRD_EDIT_REFUSED = "CRDEditRefused", Gravity.BLOCKS
    CRD_CHANGED = "CRDChanged", Gravity.BLOCKS
    SUPERSEDED = "Superseded", Gravity.BLOCKS
    BACKUP_FAILED = "BackupFailed", Gravity.BLOCKS
    API_ERROR = "APIError", Gravity.BLOCKS
    TIMEOUT = "Timeout", Gravity.BLOCKS
    INTERRUPTED = "Interrupted", Gravity.BLOCKS
    NO_CLUSTER = "NoCluster", Gravity.BLOCKS
    BAD_INPUT = "BadInput", Gravity.BLOCKS
    NOT_INSTALLED = "NotInstalled", Gravity.BLOCKS
    FIELD_DROPPED = "FieldDropped", Gravity.BLOCKS
    FIELD_RENAMED = "FieldRenamed", Gravity.BLOCKS
    FIELD_RETYPED = "FieldRetyped", Gravity.BLOCKS
    SCHEMA_ADDED = "SchemaAdded", Gravity.BLOCKS
    NEW_REQUIRED_FIELD = "NewRequiredField", Gravity.BLOCKS
    SUBRESOURCE_DIFFERS = "SubresourceDiffers", Gravity.BLOCKS
    REMOVED_WHILE_SERVED = "RemovedWhileServed", Gravity.BLOCKS
    STORED_VERSION_REMOVED = "StoredVersionRemoved", Gravity.BLOCKS
    NO_SHARED_VERSION = "NoSharedVersion", Gravity.BLOCKS
    DOWNGRADE = "Downgrade", Gravity.BLOCKS
    IMMUTABLE_FIELD = "ImmutableField", Gravity.BLOCKS
    NON_STRUCTURAL_SCHEMA = "NonStructuralSchema", Gravity.BLOCKS
    RELEASE_REFUSED = "ReleaseRefused", Gravity.BLOCKS
    STALE_MANAGED_FIELDS = "StaleManagedFields", Gravity.BLOCKS
    PROTOCOL = "Protocol", Gravity.BLOCKS
    BACKUP_UNREADABLE = "BackupUnreadable", Gravity.BLOCKS
    MANIFEST_OUTDATED = "ManifestOutdated", Gravity.BLOCKS
    MANIFEST_WOULD_NOT_APPLY = "ManifestWouldNotApply", Gravity.BLOCKS
    MANIFEST_LOSES_FIELD = "ManifestLosesField", Gravity.BLOCKS
    MANIFEST_INVALID = "ManifestInvalid", Gravity.BLOCKS
    CONVERSION_NEEDED = "ConversionNeeded", Gravity.BLOCKS
    TEMPLATE_UNPROVEN = "TemplateUnproven", Gravity.BLOCKS
    MANIFEST_UNEDITABLE = "ManifestUneditable", Gravity.BLOCKS
    PATCH_UNPROVEN = "PatchUnproven", Gravity.BLOCKS
    HELD_WITH_PATCH = "HeldWithPatch", Gravity.BLOCKS
    UNREADABLE_FILE = "UnreadableFile", Gravity.BLOCKS
    VALIDATION_TIGHTENED = "ValidationTightened", Gravity.BLOCKS
    NAME_CLASH = "NameClash", Gravity.BLOCKS
    REFUSED_BY_OLM = "RefusedByOLM", Gravity.BLOCKS
    CRD_WOULD_BE_DELETED = "CRDWouldBeDeleted", Gravity.BLOCKS
    HELM_WILL_NOT_ADOPT = "HelmWillNotAdopt", Gravity.BLOCKS
    HELM_FAILED = "HelmFailed", Gravity.BLOCKS
    INVALID_MAINTENANCE_WINDOW = "InvalidMaintenanceWindow", Gravity.BLOCKS
    UNREADABLE_STATUS = "UnreadableStatus", Gravity.BLOCKS
    UNCONFIRMED_MOVE = "UnconfirmedMove", Gravity.BLOCKS
    INTERNAL_ERROR = "InternalError", Gravity.BLOCKS
    KEY_IN_USE = "KeyInUse", Gravity.BLOCKS
    ETCD_FULL = "EtcdFull", Gravity.BLOCKS

    UNPROVEN = "Unproven", Gravity.UNPROVEN
    FOREIGN_PRUNE = "ForeignPrune", Gravity.UNPROVEN
    REFUSED = "Refused", Gravity.UNPROVEN
    UNCLASSIFIED = "Unclassified", Gravity.UNPROVEN
    RULES_UNPROVEN = "RulesUnproven", Gravity.UNPROVEN
    APPLY_UNPROVEN = "ApplyUnproven", Gravity.UNPROVEN
    AUDIT_LOG_INCOMPLETE = "AuditLogIncomplete", Gravity.UNPROVEN
    KEY_STILL_WRITES = "KeyStillWrites", Gravity.UNPROVEN
    WRITE_KEY_UNKNOWN = "WriteKeyUnknown", Gravity.UNPROVEN
    KEY_UNKNOWN = "KeyUnknown", Gravity.UNPROVEN
    SERVERS_DISAGREE = "ServersDisagree", Gravity.UNPROVEN
    SERVERS_UNSEEN = "ServersUnseen", Gravity.UNPROVEN
    READS_UNACCOUNTED = "ReadsUnaccounted", Gravity.UNPROVEN

    ALLOWED_LOSS = "AllowedLoss", Gravity.WARNS
    DEFAULT_DROPPED = "DefaultDropped", Gravity.WARNS
    VALUE_MOVED = "ValueMoved", Gravity.WARNS
    WRITES_OLD_SHAPE = "WritesOldShape", Gravity.WARNS
    VALUE_ADDED = "ValueAdded", Gravity.WARNS
    MISSING_REQUIRED = "MissingRequired", Gravity.WARNS
    FAILS_VALIDATION = "FailsValidation", Gravity.WARNS
    LOST_TO_ANOTHER_WRITER = "LostToAnotherWriter", Gravity.WARNS
    OWNERSHIP_NOT_MOVED = "OwnershipNotMoved", Gravity.WARNS
    OWNERSHIP_LOST = "OwnershipLost", Gravity.WARNS
    CONVERSION_TRUSTED = "ConversionTrusted", Gravity.WARNS
    CONVERSION_ASSUMED = "ConversionAssumed", Gravity.WARNS
    CONVERSION_NOT_CHECKED = "ConversionNotChecked", Gravity.WARNS
    CONVERSION_REMOVED = "ConversionRemoved", Gravity.WARNS
    ADMISSION_NOT_CHECKED = "AdmissionNotChecked", Gravity.WARNS
    INVALID_ANNOTATION = "InvalidAnnotation", Gravity.WARNS
    SHORT_QUIET_PERIOD = "ShortQuietPeriod", Gravity.WARNS
    NO_ROLLBACK = "NoRollback", Gravity.WARNS
    VERSION_WITHDRAWN = "VersionWithdrawn", Gravity.WARNS
    CRD_REMOVED = "CRDRemoved", Gravity.WARNS
    UNPROVABLE_AFTERWARDS = "UnprovableAfterwards", Gravity.WARNS
    EARLIER_WRITERS = "EarlierWriters", Gravity.WARNS
    NOT_PROVEN_YET = "NotProvenYet", Gravity.WARNS
    HELM_MANIFEST_DIFFERS = "HelmManifestDiffers", Gravity.WARNS
    WEBHOOK_SLOW = "WebhookSlow", Gravity.WARNS
    WEBHOOK_CERTIFICATE_EXPIRING = "WebhookCertificateExpiring", Gravity.WARNS
    API_NOT_APPROVED = "APINotApproved", Gravity.WARNS
    FIELDS_NOT_REACHED = "FieldsNotReached", Gravity.WARNS
    RULES_NOT_IN_USE = "RulesNotInUse", Gravity.WARNS
    NO_OBJECTS = "NoObjects", Gravity.WARNS
    NOTHING_TO_RETIRE = "NothingToRetire", Gravity.WARNS
    LATER_EDIT_KEPT = "LaterEditKept", Gravity.WARNS
    DELETION_GOES_ON = "DeletionGoesOn", Gravity.WARNS
    GUARD_NOT_ANSWERING = "GuardNotAnswering", Gravity.WARNS
    OPERATOR_NOT_RUNNING = "OperatorNotRunning", Gravity.WARNS
    MANIFEST_AHEAD = "ManifestAhead", Gravity.WARNS
    VALUE_REWRITTEN = "ValueRewritten", Gravity.WARNS
    FILE_NOT_CHECKED = "FileNotChecked", Gravity.WARNS
    NEXT_APPLY_FAILS = "NextApplyFails", Gravity.WARNS
    LIVE_OBJECTS_NOT_CHECKED = "LiveObjectsNotChecked", Gravity.WARNS
    DEFAULT_CHANGED = "DefaultChanged", Gravity.WARNS
    MERGE_CHANGED = "MergeChanged", Gravity.WARNS
    SUBRESOURCE_CHANGED = "SubresourceChanged", Gravity.WARNS
    SELECTABLE_FIELD_REMOVED = "SelectableFieldRemoved", Gravity.WARNS
    NAME_REMOVED = "NameRemoved", Gravity.WARNS
    RULES_NOT_CHECKED = "RulesNotChecked", Gravity.WARNS
    APPLY_NOT_REHEARSED = "ApplyNotRehearsed", Gravity.WARNS
    APPLY_CONFLICTS = "ApplyConflicts", Gravity.WARNS
    HELM_WILL_NOT_UPGRADE = "HelmWillNotUpgrade", Gravity.WARNS
    CLUSTER_DIFFERS = "ClusterDiffers", Gravity.WARNS
    WEBHOOK_SERVICE_MISSING = "WebhookServiceMissing", Gravity.WARNS
    WEBHOOK_NOT_TRUSTED = "WebhookNotTrusted", Gravity.WARNS
    WAIVER_EXPIRED = "WaiverExpired", Gravity.WARNS
    WAIVER_UNUSED = "WaiverUnused", Gravity.WARNS
    EDITS_RESTRICTED = "EditsRestricted", Gravity.WARNS
    CHANGED_BY_ADMISSION = "ChangedByAdmission", Gravity.WARNS
    OWNERSHIP_RESHAPED = "OwnershipReshaped", Gravity.WARNS
    ONLY_IN_ANNOTATION = "OnlyInAnnotation", Gravity.WARNS
    COLLECTOR_KEEPS_VERSION = "CollectorKeepsVersion", Gravity.WARNS

    SETTLING = "Settling", Gravity.INFORMS
    QUEUED = "Queued", Gravity.INFORMS
    OTHER_MIGRATOR_RUNNING = "OtherMigratorRunning", Gravity.INFORMS
    TAKING_OVER = "TakingOver", Gravity.INFORMS
    SUSPENDED = "Suspended", Gravity.INFORMS
    OPTED_OUT = "OptedOut", Gravity.INFORMS
    PROVING = "Proving", Gravity.INFORMS
    MOVING_STORAGE_FLAG = "MovingStorageFlag", Gravity.INFORMS
    REWRITING = "Rewriting", Gravity.INFORMS
    RELABELLING = "Relabelling", Gravity.INFORMS
    ROLLBACK_WINDOW = "RollbackWindow", Gravity.INFORMS
    UNSERVING = "Unserving", Gravity.INFORMS
    PRUNED = "Pruned", Gravity.INFORMS
    MIGRATED = "Migrated", Gravity.INFORMS
    RETIRED = "Retired", Gravity.INFORMS
    SERVED_AGAIN = "ServedAgain", Gravity.INFORMS
    OWNER_REFERENCES = "OwnerReferences", Gravity.INFORMS
    REPLACED = "Replaced", Gravity.INFORMS
    STORAGE_VERSION_MOVED = "StorageVersionMoved", Gravity.INFORMS
    CRD_DELETED = "CRDDeleted", Gravity.INFORMS
    CRD_RECREATED = "CRDRecreated", Gravity.INFORMS
    AWAITING_APPROVAL = "AwaitingApproval", Gravity.INFORMS
    OUTSIDE_MAINTENANCE_WINDOW = "OutsideMaintenanceWindow", Gravity.INFORMS
