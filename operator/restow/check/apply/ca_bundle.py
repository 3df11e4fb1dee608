"""A release's caBundle, tried against the conversion webhook that the cluster uses."""

import base64
import contextlib
import ssl
from collections.abc import Iterable

from restow.check.apply.risks import has_injector
from restow.check.checked_crd import CheckedCrd
from restow.check.crd_change import CrdChange
from restow.check.installer_apply import has_placeholder
from restow.kube.conversion_webhook import WebhookRefused, WebhookUnreachable, webhook_of
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.reasons import Reason
from restow.model.values import Json, dig


async def try_bundle(checked: CheckedCrd, upgrade: CrdChange, others: Iterable[Json], *, exact: bool) -> None:
    """`others` are the rest of the release. Unless it is `exact`, a bundle that it lacks is taken to stay."""
    present, release = upgrade.present, upgrade.release
    if not (release.webhook and upgrade.same_webhook and len(release.versions) > 1):
        return
    if has_placeholder(release) and (not exact or has_injector(release, present)):
        return
    if _certificates(present) <= _certificates(release):
        return
    checked.change = "changed"
    async with webhook_of(release) as webhook:
        assert webhook
        try:
            with contextlib.suppress(WebhookRefused):  # any answer shows that the handshake went well
                await webhook.review([], release.api_version(release.storage))
        except WebhookUnreachable as error:
            # A chart that makes its own certificates brings the webhook's next one along.
            renewed = any(dig(obj, key, "tls.crt") for obj in others for key in ("data", "stringData"))
            if isinstance(error.__cause__, ssl.SSLCertVerificationError) and not renewed:
                fact = Fact("check_apply.wrong-bundle", url=webhook.url)
                checked.add(Notice(Reason.WEBHOOK_CERTIFICATE_INVALID, fact))
            else:
                fact = Fact("check_apply.bundle-not-tried", url=webhook.url, renewed=renewed)
                checked.add(Notice(Reason.WEBHOOK_NOT_TRUSTED, fact))


def _certificates(crd: Crd) -> set[bytes]:
    if has_placeholder(crd):
        return set()
    text = b"".join(base64.b64decode(dig(crd.webhook, "caBundle")).split())
    return {part.partition(b"-----END")[0] for part in text.split(b"BEGINCERTIFICATE-----")[1:]}
