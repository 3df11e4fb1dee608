"""Finds out whether the API server gets an answer from restow's guard."""

from restow.kube import errors
from restow.kube.client import Api
from restow.model.guard import CONFIGURATIONS, NAME, PROBE, WEBHOOK
from restow.model.resources import MIGRATIONS
from restow.model.values import dig


async def guard_answers(api: Api) -> bool | None:
    """Sends the guard a probe. Returns None if no guard is installed, or the user may not tell."""
    try:
        found = await api.get(CONFIGURATIONS.path(), {"fieldSelector": f"metadata.name={NAME}"})
        if not found["items"]:
            return None
        if dig(found, "items", 0, "webhooks", 0, "clientConfig", "caBundle"):
            await api.create(MIGRATIONS.path(), PROBE, dry_run=True)
    except errors.Refused as error:
        return WEBHOOK in error.message or None
    except errors.WebhookDown as error:
        return False if WEBHOOK in error.message else None
    except (errors.MissingPermission, errors.NotServed, errors.NotFound):
        return None
    return False
