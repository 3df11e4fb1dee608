"""Which CRDs a round-trip test covers, and which conversion it tests for each."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from restow.authoring.roundtrip.converters import by_rules, over_http, strategy_none
from restow.authoring.roundtrip.protocol import Review
from restow.authoring.roundtrip.results import Results
from restow.authoring.roundtrip.tester import Run
from restow.authoring.roundtrip.trips import Tolerance, Traveller
from restow.engine.job import Job
from restow.kube.crds import read_crd, resolve_names
from restow.kube.webhook_access import reach
from restow.model.allowances import Allowance, allowed_for
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, quoted
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.rules.conversion import Conversion
from restow.rules.rule import RuleSet
from restow.rules.syntax import RULES_ANNOTATION, rules_for


@dataclass(frozen=True, kw_only=True)
class Plan:
    rules: dict[tuple[str, str], RuleSet]
    annotated: bool
    url: str | None
    ca_file: Path | None
    tls_server_name: str | None
    live: bool
    count: int
    seed: int
    allowances: tuple[Allowance, ...]
    allow_invalid: tuple[Allowance, ...]
    ignore_empty: bool
    allow_refusals: bool

    def _chosen(self, crds: list[Crd]) -> list[Crd]:
        """Given rules, it takes only the CRDs that have some."""
        chosen = [crd for crd in crds if self._rules_of(crd) or not (self.rules or self.annotated)]
        if not chosen:
            raise BadInput(Fact("authoring.no-rules-for", crds=crds, rules=[*self.rules.values()]))
        return chosen

    def _rules_of(self, crd: Crd) -> RuleSet | None:
        from_file = self.rules.get((crd.group, crd.kind))
        return rules_for(crd, from_file) if from_file or self.annotated else None

    @contextlib.asynccontextmanager
    async def _conversion(self, crd: Crd) -> AsyncIterator[tuple[Fact, Review]]:
        if rules := self._rules_of(crd):
            yield Fact("authoring.by-rules"), by_rules(Conversion.checked(crd, rules))
        elif not self.url and crd.webhook is None:
            yield Fact("authoring.strategy-none"), strategy_none
        else:
            async with reach(
                crd, url=self.url, ca_file=self.ca_file, server_name=self.tls_server_name
            ) as client:
                yield quoted(client.url), over_http(client)

    async def offline(self, crds: list[Crd]) -> list[Results]:
        return [await self._test(crd, None) for crd in self._chosen(crds)]

    async def on_cluster(self, job: Job, name: str | None, from_files: list[Crd]) -> list[Results]:
        names = await resolve_names(job.api, [name]) if name and not from_files else []
        crds = from_files or [await read_crd(job.api, full) for full in names]
        return [await self._test(crd, job) for crd in self._chosen(crds)]

    async def _test(self, crd: Crd, job: Job | None) -> Results:
        tolerance = Tolerance(
            paths=allowed_for(self.allowances, crd.name),
            invalid=allowed_for(self.allow_invalid, crd.name),
            empty=self.ignore_empty,
            refusals=self.allow_refusals,
        )
        async with self._conversion(crd) as (label, review):
            results = Results(name=crd.name, conversion=label)
            if len(crd.versions) == 1:
                results.warn(Reason.NO_OBJECTS, Fact("authoring.single-version"))
                return results
            if review is strategy_none and RULES_ANNOTATION in crd.annotations:
                results.warn(Reason.RULES_NOT_IN_USE, Fact("authoring.rules-not-in-use"))
            run = Run(Traveller(crd, review, tolerance), results, converts=review is not strategy_none)
            outcome = Outcome(name=crd.name, problems=results.problems)
            with job.recording(outcome) if job else contextlib.nullcontext():
                if self.live and job:
                    await run.with_live(job.api, await read_crd(job.api, crd.name))
                else:
                    await run.with_generated(self.count, self.seed)
        return results
