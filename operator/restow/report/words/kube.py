"""Words for logging in, and for what an API server or a webhook answers."""

from restow.model.facts import Fact
from restow.report.wording import words
from restow.report.words import Template, Words

_TYPES = {bool: "true or false", dict: "a mapping", list: "a list", str: "a string"}


def _unusable(file: str | None, context: str, cause: Fact) -> Template:
    if file is None:
        return (
            f"Cannot use the pod's service account: {words(cause)}.",
            "Mount its token, or pass --kubeconfig.",
        )
    source = f"the context {context!r} of {file}" if context else f"the kubeconfig {file}"
    return f"Cannot use {source}: {words(cause)}.", "Check it with kubectl."


WORDS: Words = {
    "unreachable": (
        "Cannot reach the API server at {server}: {cause}.",
        "Check the network and the kubeconfig's context.",
    ),
    "too-large": "The reply to GET {path} is too large.",
    "no-api-server": (
        "What answers at {server} is not a Kubernetes API server.",
        "Check the kubeconfig's context.",
    ),
    "bundle-empty": "{url}: the CRD's caBundle holds no certificate",
    "webhook-unreachable": "{url}: {cause}",
    "webhook-status": "it answered with status {status}",
    "webhook-no-json": "its answer is not JSON",
    "webhook-no-object": "it returned no object",
    "crd-changed": ("{name} changed while restow was working on it.", "Run it again."),
    "no-crd": ("There is no CRD named {name}.", "List them with:"),
    "no-crd-matches": ("No CRD's full name matches {name}.", "List them with:"),
    "ambiguous": ("{name} could mean {matches:or}.", "Give the full name."),
    "answered": lambda request, code, reason: (
        f"The API server answered {request} with {code} {reason}".strip()
    ),
    "unauthorized": "The API server refused the credentials. Log in again, or choose another --context.",
    "etcd-full": "etcd is out of space, and refuses every write in the cluster",
    "undecryptable": lambda objects, more: (
        "etcd holds objects under an encryption key that the API server no longer has"
        + (f": {', '.join(objects)}" if objects else "")
        + (" and perhaps more" if more else "")
    ),
    "stranded": "etcd holds objects in a version that the CRD no longer lists",
    "timed-out": "timed out",
    "plugin-incomplete": "exec needs a command, and the apiVersion {group}/v1 or v1beta1",
    "plugin-needs-terminal": (
        "The credential plugin {command} needs a terminal.",
        "Run restow in one, for one context.",
    ),
    "plugin-silent": "The credential plugin {command} printed no ExecCredential of {version}.",
    "plugin-gave-nothing": "The credential plugin {command} gave neither a token nor a certificate and key.",
    "plugin-missing": lambda command, cause, hint: (
        f"Cannot run the credential plugin {command}: {cause}.",
        hint or "Install it.",
    ),
    "plugin-failed": ("The credential plugin {command} exited with {status}.", "Log in again."),
    "kuberc-unreadable": (
        "{file} cannot be read as YAML, and it may forbid the credential plugin {command}.",
        "Correct it.",
    ),
    "plugin-denied": lambda file, command, policy: (
        f"{file} does not allow the credential plugin {command}: its policy is {policy or 'unset'}.",
        "Set credentialPluginPolicy to Allowlist, and add the plugin to credentialPluginAllowlist.",
    ),
    "no-server": "the cluster {name!r} has no server",
    "no-entry": "it has no {kind} {name!r}",
    "mistyped": lambda path, wanted: f"{path} must be {_TYPES[wanted]}",
    "entry-has-both": "the {kind} {name!r} has both {keys:and}",
    "file-empty": "{file} is empty",
    "no-client-key": "its client certificate has no client-key",
    "no-yaml": lambda file, line: f"{file} is not YAML" + (f" at line {line}" if line else ""),
    "entry-twice": "it has the {kind} {name!r} twice",
    "malformed": "a value is malformed",
    "unusable": _unusable,
    "no-contexts": "it has no contexts",
    "control-character": "its token, or a name to impersonate, holds a control character",
    "no-kubeconfig": ("No kubeconfig at {file}.", "Pass --kubeconfig or set KUBECONFIG."),
    "no-current-context": ("The kubeconfig {file} has no current context.", "Pass --context."),
    "bad-server": "its server must be an http or https URL, with no user, password or query",
    "bad-proxy": "its proxy-url, or the proxy in the environment, is not an http, https or socks5 URL",
    "provider-gone": (
        "kubectl no longer has the auth-provider {name!r}, nor has restow.",
        "Use your cloud's exec plugin, such as gke-gcloud-auth-plugin or kubelogin.",
    ),
    "id-token-expired": (
        "The oidc auth-provider has no current id-token, and restow does not renew one.",
        "Run any kubectl command on this context first, or use an exec plugin such as kubelogin.",
    ),
    "impersonate-user": (
        "A group, uid or extra can only be impersonated together with a user.",
        "Pass --as.",
    ),
    "bad-authority": "its certificate authority holds no certificate",
    "bad-key-pair": "its client certificate and key are not a pair of plain PEM blocks",
    "no-crd-name": ("{name!r} is not the name of a CRD.", "Write it like widgets.example.com."),
    "not-stored": ("{name} are not stored in etcd.", "Name another resource."),
    "no-resource": ("The cluster serves no resource named {name!r}.", "List them with:"),
}
