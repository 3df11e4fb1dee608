"""Sorts what can go wrong with a request by what the caller should do about it.

The server's own words can quote an object's values: pass `ApiError.message` through
`model.redaction` before it is shown. An error's `fact` is always safe to show.
"""

import re
from collections.abc import Mapping

from restow.model.facts import Fact, RestowError, quoted
from restow.model.values import Json, decode, dig

MOST_UNDECRYPTABLE = 100  # so many are named


class KubeError(RestowError):
    """A request has failed."""


class NoCluster(KubeError):
    """There is no kubeconfig, or no way to log in with it."""


class Unreachable(NoCluster):
    """The connection failed or timed out. The request may still have been carried out."""


class TooLarge(KubeError):
    """The reply was longer than the caller was willing to hold."""


class ApiError(KubeError):
    def __init__(self, code: int, status: Json, request: str, retry_after: float = 0) -> None:
        super().__init__()
        self.code = code
        self.status = status
        self.request = request
        self.retry_after = retry_after
        self.message: str = status.get("message") or ""

    @property
    def in_conversion(self) -> bool:
        return "conversion webhook" in self.message

    @property
    def fact(self) -> Fact:
        reason = self.status.get("reason", "")
        return Fact("kube.answered", request=self.request, code=self.code, reason=reason)


class Unauthorized(ApiError, NoCluster):
    """The server has refused the credentials."""

    fact = Fact("kube.unauthorized")


class MissingPermission(ApiError):
    """RBAC said no, as opposed to admission."""

    @property
    def fact(self) -> Fact:
        return quoted(self.message.partition("forbidden: ")[2])


class NotFound(ApiError):
    """The object is gone."""


class NamespaceMissing(ApiError):
    """The namespace is gone, and the object may still be in etcd."""


class NotServed(ApiError):
    """The server does not know this resource at this version."""


class Conflict(ApiError):
    """The object has changed since it was read, exists already, or has another owner of a field."""


class Expired(ApiError):
    """A continue token or a watch's revision has been compacted away."""


class Refused(ApiError):
    """Validation, admission or a size limit turned this object down."""


class Unavailable(ApiError):
    """The server has failed, and the request is worth another try."""


class Throttled(Unavailable):
    """The server has too many requests."""


class EtcdUnavailable(Unavailable):
    """The API server cannot use its storage, which is no fault of the object."""


class EtcdFull(ApiError):
    """etcd has reached its quota, and refuses every write until someone sees to it."""

    fact = Fact("kube.etcd-full")


class Undecryptable(ApiError):
    objects: tuple[str, ...] = ()  # the first of them, if a list has looked for them

    @property
    def fact(self) -> Fact:
        return Fact("kube.undecryptable", objects=self.objects, more=len(self.objects) >= MOST_UNDECRYPTABLE)


class ConversionFailed(ApiError):
    """The conversion webhook answered, and did not convert."""


class Stranded(ApiError):
    """etcd holds an object in a version that the CRD no longer lists."""

    fact = Fact("kube.stranded")


class WebhookDown(ApiError):
    """The API server got no answer from a conversion or admission webhook."""

    @property
    def fact(self) -> Fact:
        match = _NO_ANSWER.search(self.message)
        return quoted(match[0] if match else "")


_DENIED = re.compile(r"admission webhook .* denied the request|ValidatingAdmissionPolicy .* denied request")
_WEBHOOK = re.compile(r"conversion webhook for|failed calling webhook")
# The API server's HTTP client writes these, so they hold an address and no object data.
_NO_ANSWER = re.compile(
    r'Post "https://[^"]*": .*|the server is currently unable to handle the request'
    r"|the server could not find the requested resource|context deadline exceeded"
    r"|unable to load root certificates.*|failed calling webhook \"[^\"]*\""
    r"(?:: failed to call webhook: Post \"https://.*)?"
)
_RBAC = re.compile(r'forbidden: User "[^"]*" cannot \w+ (resource|path) ')
_TOO_LARGE = re.compile(r"request is too large|larger than max")
_NO_KEY = re.compile(r"no matching (key was|prefix) found|identity transformer tried to read encrypted data")
_TLS_SETTING = re.compile(r" ssl:(?:<[^>]*>|\w+)")  # aiohttp prints a Python object there
_STORAGE = re.compile(r"etcdserver: |rpc error: code = |failed to (en|de)crypt")


def cause_of(error: Exception) -> Fact:
    """Says why a connection failed, in its library's words. A timeout has none."""
    text = _TLS_SETTING.sub("", str(error))
    return quoted(text) if text else Fact("kube.timed-out")


def error_from(code: int, body: bytes, headers: Mapping[str, str], request: str) -> ApiError:
    try:
        status = decode(body)
    except ValueError:
        status = None
    if not isinstance(status, dict):
        status = {}
    cause = dig(status, "details", "causes", 0, "message")
    if cause and status.get("reason") == "StorageReadError":
        status |= {"message": cause, "details": {}}  # its own message says only that a read failed
    retry_after = headers.get("Retry-After", "")
    return _kind(code, status)(code, status, request, float(retry_after) if retry_after.isdecimal() else 0)


def _kind(code: int, status: Json) -> type[ApiError]:
    message = status.get("message") or ""
    if _DENIED.search(message):
        return Refused  # admission chooses its own code, and its 404 must not read as a deletion
    if code == 422 or "failed to create typed patch object" in message:  # the second is a refused apply
        return Refused  # it quotes the object, which may hold any of the words below
    if code == 429:
        return Throttled
    if _WEBHOOK.search(message):
        return WebhookDown if _NO_ANSWER.search(message) else ConversionFailed
    if "convert CR from an invalid group/version" in message:
        return Stranded
    if code == 404:
        kind = dig(status, "details", "kind")
        if not kind:
            return NotServed
        return NamespaceMissing if kind == "namespaces" else NotFound
    if code == 403 and _RBAC.search(message):
        return MissingPermission
    if code >= 500 and not _TOO_LARGE.search(message):
        if "database space exceeded" in message:
            return EtcdFull
        if _NO_KEY.search(f"{message} {dig(status, 'details', 'causes')}"):
            return Undecryptable
        return EtcdUnavailable if _STORAGE.search(message) else Unavailable
    return {401: Unauthorized, 409: Conflict, 410: Expired}.get(code, Refused)
