"""Finds the objects that are under an encryption key which the API server no longer has.

A list fails at the first such object, and names its key in etcd. The next list begins just after that key.
"""

import base64
import contextlib
import re

from restow.kube import errors
from restow.kube.client import METADATA_LIST, Api, Params
from restow.model.resources import Resource
from restow.model.values import dig, encode

_ETCD_KEY = re.compile(r'(?:transform key "|Key: )(/[^",\s]+)')


async def undecryptable_objects(api: Api, resource: Resource) -> list[str]:
    """Gives the first of them, or as many as it found before something else went wrong."""
    names: list[str] = []
    with contextlib.suppress(errors.KubeError):
        listed = (await api.get(resource.path().rpartition("/")[0], patience=0))["resources"]
        namespaced = any(item["name"] == resource.plural and item["namespaced"] for item in listed)
        parts = 2 if namespaced else 1  # of a key in etcd, that name the object
        token = ""
        while len(names) < errors.MOST_UNDECRYPTABLE:
            try:
                params: Params = {"limit": 500, "continue": token}
                page = await api.get(resource.path(), params, accept=METADATA_LIST, patience=0)
                token = dig(page, "metadata", "continue")
            except errors.Undecryptable as error:
                found = {"/".join(key.split("/")[-parts:]) for key in _ETCD_KEY.findall(error.message)}
                new = sorted(found - {*names})
                names += new
                token = _token_after(new[-1]) if new else ""
            if not token:
                break
    return names[: errors.MOST_UNDECRYPTABLE]


def _token_after(name: str) -> str:
    """This is the form that the API server gives to a list that goes on at the latest revision."""
    token = {"v": "meta.k8s.io/v1", "rv": -1, "start": f"{name}\0"}
    return base64.urlsafe_b64encode(encode(token)).decode().rstrip("=")
