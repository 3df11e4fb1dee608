"""When the certificates of a conversion webhook run out."""

import base64

from cryptography import x509

from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason

INVALID = Reason.WEBHOOK_CERTIFICATE_INVALID
# cert-manager renews thirty days ahead by default, so by then a renewal is overdue.
_WARNING_SECONDS = 28 * 86400


def bundle_expiry(ca_bundle: str) -> float | None:
    """A bundle holds old and new authorities while they rotate, so the last one counts."""
    try:
        authorities = x509.load_pem_x509_certificates(base64.b64decode(ca_bundle))
    except ValueError:
        return None
    return max(authority.not_valid_after_utc.timestamp() for authority in authorities)


def expiry(der: bytes) -> float:
    return x509.load_der_x509_certificate(der).not_valid_after_utc.timestamp()


def expiry_notice(what: Fact, expires: float, now: float) -> Notice | None:
    if expires <= now:
        return Notice(INVALID, Fact("status.expired", what=what, expires=expires))
    if expires - now < _WARNING_SECONDS:
        return Notice(
            Reason.WEBHOOK_CERTIFICATE_EXPIRING, Fact("status.expiring", what=what, expires=expires)
        )
    return None
