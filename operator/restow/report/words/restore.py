"""These are the words of backups and of `restow restore`."""

from restow.report.words import Words

_GIVE_FOLDER = "Give the folder that --backup wrote."

WORDS: Words = {
    "backup-failed": ("Cannot write a backup in {folder}: {cause}.", "Choose another folder."),
    "folder-unreadable": ("Cannot read {folder}: {cause}.", _GIVE_FOLDER),
    "no-backup": ("There is no backup in {folder}.", _GIVE_FOLDER),
    "empty-file": "{file} is empty.",
    "not-a-copy": "{place}: this is not an object as --backup saves it.",
    "no-crd": (
        "The backup holds objects of {kind}.{group}, and this cluster has no such CRD.",
        "Install a release that has it, and restore again.",
    ),
    "objects": "{count:#object} ({names:list}): {advice}",
    "deleted": "deleted since the backup. To have it back:",
    "deleted-with-no-place": "deleted since the backup, and {storage} cannot hold {subject}. "
    "Before you create it again, install a release in which it can{way}.",
    "recreated": "created again since the backup. If the saved values still belong to it:",
    "edited": "edited at {subject} since the backup. To replace that edit:",
    "loss-unknown": "lacks {subject}, which may have been removed on purpose. To put that back:",
    "edit-kept": "differs from the backup at {subject}, which is taken for a later edit.",
    "owner-gone": "created without its reference to an owner that is gone, "
    "as the garbage collector would have deleted it.",
    "no-namespace": "its namespace is gone. Create that first:",
    "no-place": "{storage} cannot hold {subject}. Install a release in which it can{way}.",
    "webhook-unreachable": "only the conversion webhook can show what {storage} makes of the values, and it "
    "cannot be reached from here ({subject}). Work from inside the cluster{way}.",
    "or-go-back": ", or move the storage flag back to {version}{caveat}",
    "installer-moves-flag": " (suspend or roll back {installer} too, or it moves the flag again)",
    "rejected": "cannot be written: {subject}. Exempt restow from that rule, and restore again.",
    "unwritable": "cannot be stored in {storage} as it is ({subject}), which any write would do. See:",
}
