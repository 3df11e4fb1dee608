"""This serves the metrics. Only the leader reports on Migrations and CRDs, so that sums are right."""

import contextlib
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from restow.controller.workers import Dispatcher
from restow.kube.client import Api
from restow.model.durations import parse_time
from restow.model.migration.status import Phase


class Metrics(Collector):
    """Prometheus collects on another thread, so this reads from copies."""

    def __init__(self, api: Api, dispatcher: Dispatcher) -> None:
        self._api = api
        self._dispatcher = dispatcher

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("restow_leader", "1 on the replica that works.", self._dispatcher.leading)
        retries = CounterMetricFamily(
            "restow_api_retries", "Requests that were tried again.", labels=["error"]
        )
        for error, count in dict(self._api.retries).items():
            retries.add_metric([error], count)
        yield retries
        if self._dispatcher.leading:
            yield from self._state()

    def _state(self) -> Iterator[Metric]:
        def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"restow_migration_{name}", text, labels=["migration", "crd", *labels])

        stale = GaugeMetricFamily(
            "restow_crd_stale_versions", "Stored versions besides the storage version.", labels=["crd"]
        )
        phase = gauge("phase", "1 for the Migration's phase.", "phase", "reason")
        total = gauge("objects", "Objects of the CRD.")
        done = gauge("done_objects", "Objects in the storage version.")
        blocked = gauge("blocked_objects", "Objects that were left as they are.", "reason")
        retirement = gauge("seconds_to_retirement", "Until the rollback window ends; negative once overdue.")
        window = gauge("seconds_to_maintenance", "Until the next maintenance window, while none is open.")
        for crd, memory in dict(self._dispatcher.memories).items():
            if memory.stale:
                stale.add_metric([crd], memory.stale)
            for status in dict(memory.migrations).values():
                labels, progress = [status["name"], crd], status.get("progress", {})
                phase.add_metric([*labels, status.get("phase", ""), status.get("reason", "")], 1)
                if status.get("phase") == Phase.SUPERSEDED:
                    continue
                total.add_metric(labels, progress.get("total", 0))
                done.add_metric(labels, progress.get("done", 0))
                for reason, count in progress.get("blockedByReason", {}).items():
                    blocked.add_metric([*labels, reason], count)
                if status.get("phase") == Phase.COMPLETED:
                    continue
                for metric, key in ((retirement, "retireAfter"), (window, "nextWindow")):
                    with contextlib.suppress(KeyError, ValueError):
                        metric.add_metric(labels, parse_time(status[key]) - self._api.now())
        yield from (stale, phase, total, done, blocked, retirement, window)
