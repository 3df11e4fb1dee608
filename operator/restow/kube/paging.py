"""Lists in pages that are bounded by count, by bytes and by time."""

import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from restow.kube import errors
from restow.kube.client import JSON, METADATA_LIST, Api, Params
from restow.kube.retries import retrying
from restow.kube.undecryptable import undecryptable_objects
from restow.model.nesting import decode_reply
from restow.model.resources import Resource
from restow.model.values import Json, dig

MOST_ITEMS = 500
_FIRST_ITEMS = 16  # nothing is known about the objects' size yet
_WANTED_BYTES = 4 << 20
_WANTED_SECONDS = 10
_MOST_BYTES = 8 << 20


@dataclass(frozen=True, kw_only=True)
class Page:
    resource: Resource
    items: list[Json]
    size: int  # in bytes
    revision: str
    start: str  # the token that gave this page
    token: str  # continues after this page; empty after the last
    remaining: int


class Pager:
    """Lists one resource through the first of its `views` that can convert each page.

    A continue token names an etcd key, so it carries over from one version to another.
    """

    def __init__(
        self,
        api: Api,
        views: Sequence[Resource],
        *,
        metadata_only: bool = False,
        namespace: str | None = None,
        selectors: Params | None = None,
        most_items: int = MOST_ITEMS,
    ) -> None:
        self._api = api
        self._views = views
        self._accept = METADATA_LIST if metadata_only else JSON
        self._namespace = namespace
        self._selectors = selectors or {}
        self._most_items = most_items
        self._limit = min(_FIRST_ITEMS, most_items)
        self._growth = 32

    async def page(self, token: str = "", *, patience: float | None = None) -> Page:
        # Enough tries to come down from the longest page to a single object, however slow each is.
        return await retrying(
            lambda: self._page(token),
            patience=self._api.patience if patience is None else patience,
            fewest_tries=6,
            before_retry=self._api.count_retry,
        )

    async def pages(self) -> AsyncIterator[Page]:
        page = await self.page()
        yield page
        while page.token:
            page = await self.page(page.token)
            yield page

    async def same_page(self, page: Page, view: Resource) -> list[Json]:
        """Reads a page's objects through another version, or none if that fails."""
        try:
            return (await self._fetch(view, page.start, len(page.items))).items if page.items else []
        except (errors.ApiError, errors.TooLarge, errors.Unreachable):
            return []

    async def _page(self, token: str) -> Page:
        while True:
            try:
                return await self._through_any_view(token)
            except errors.Expired as error:
                if not token:
                    raise
                # The reply goes on from the same key at a newer revision. Without that, start over.
                token = dig(error.status, "metadata", "continue") or ""
            except errors.Undecryptable as error:
                error.objects = tuple(await undecryptable_objects(self._api, self._views[0]))
                raise
            except (errors.TooLarge, errors.ConversionFailed):
                if not self._shrink():
                    raise
            except (errors.WebhookDown, errors.Unavailable) as error:
                if not isinstance(error, errors.Throttled):
                    self._shrink()  # a slow webhook makes a long page time out
                raise

    def _shrink(self) -> bool:
        was, self._limit, self._growth = self._limit, max(1, self._limit // 4), 2
        return was > 1

    async def _through_any_view(self, token: str) -> Page:
        for view in self._views[:-1]:
            try:
                return await self._fetch_and_resize(view, token)
            except (errors.ConversionFailed, errors.WebhookDown):
                continue
        return await self._fetch_and_resize(self._views[-1], token)

    async def _fetch_and_resize(self, view: Resource, token: str) -> Page:
        began = time.monotonic()
        page = await self._fetch(view, token, self._limit)
        share = max(page.size / _WANTED_BYTES, (time.monotonic() - began) / _WANTED_SECONDS)
        fitting = int(len(page.items) / share) if page.items else self._most_items
        self._limit = max(1, min(self._most_items, self._limit * self._growth, fitting))
        return page

    async def _fetch(self, view: Resource, token: str, limit: int) -> Page:
        params = {**self._selectors, "limit": limit} | ({"continue": token} if token else {})
        max_bytes = _MOST_BYTES if limit > 1 else float("inf")
        path = view.path(self._namespace)
        body = await self._api.read_at_most(path, params, accept=self._accept, max_bytes=max_bytes)
        reply = self._api.understood(decode_reply(body))
        metadata = reply.get("metadata") or {}
        return Page(
            resource=view,
            items=reply.get("items") or [],
            size=len(body),
            revision=metadata.get("resourceVersion", ""),
            start=token,
            token=metadata.get("continue", ""),
            remaining=metadata.get("remainingItemCount", 0),
        )


async def objects(
    api: Api,
    resource: Resource,
    *,
    metadata_only: bool = False,
    namespace: str | None = None,
    selectors: Params | None = None,
) -> AsyncIterator[Json]:
    """Yields every object, with one page in memory at a time."""
    pager = Pager(api, [resource], metadata_only=metadata_only, namespace=namespace, selectors=selectors)
    async for page in pager.pages():
        for item in page.items:
            yield item


async def peek(api: Api, resource: Resource, params: Params | None = None) -> Json:
    """Lists the metadata of one object at most. The reply also has etcd's revision, and a count."""
    return await api.get(resource.path(), {"limit": 1, **(params or {})}, accept=METADATA_LIST)


def count_in(first_page: Json) -> int:
    """Returns the number of objects in a whole list, by its first page."""
    return len(first_page["items"] or ()) + int(first_page["metadata"].get("remainingItemCount", 0))
