"""These are the words of the operator's process, and of the StorageVersionMigrations that it answers."""

from restow.report.words import Words

_INSTALL = "Install the manifests first:"

WORDS: Words = {
    "no-migrations": ("The cluster has no Migration resource.", _INSTALL),
    "crd-too-old": ("The Migration CRD is too old to have {field}.", _INSTALL),
    "no-namespace": ("There is no namespace {namespace} for the Lease.", _INSTALL),
    "flags-refused": "The API server refuses a Migration with these flags: {cause}",
    "cannot-listen": "Cannot listen on {address}, ports {ports:and}: {cause}. Change --listen or a port.",
    "follows": "A Migration does the work. See:",
    "writing-all": "Writing every object again.",
    "all-written": "Every object has been written again.",
    "whole-rewrite": "writing every object again",
    "api-silent": "The API that would serve {resource} does not answer.",
    "no-resource": "The cluster stores no resource named {resource}. List them with:",
}
