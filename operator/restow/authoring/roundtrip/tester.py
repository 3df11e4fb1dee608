"""Tests a conversion by sending objects to every other version and back.

A `Plan` chooses the CRDs, and the conversion to test for each. A `Run` takes generated or live objects on
their `trips`, checks that a batch of mixed versions converts too, and shrinks the example of each finding.
"""

import asyncio
import contextlib
import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from restow.authoring.roundtrip.generating import Generator, values_in
from restow.authoring.roundtrip.protocol import Breach, Review, by_rules, strategy_none
from restow.authoring.roundtrip.results import Finding, Results
from restow.authoring.roundtrip.shrinking import shrink
from restow.authoring.roundtrip.trips import Tolerance, Traveller
from restow.engine.job import Job
from restow.kube.client import Api
from restow.kube.conversion_webhook import WebhookRefused, WebhookUnreachable, reach
from restow.kube.crds import read_crd
from restow.kube.paging import objects
from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact, quoted
from restow.model.outcome import Outcome
from restow.model.reasons import Reason
from restow.model.schema.tree import ANYTHING, CEL, Schema
from restow.model.schema.validation import violations
from restow.model.values import Json
from restow.rules.conversion import Conversion
from restow.rules.rule import RuleSet
from restow.rules.syntax import RULES_ANNOTATION, rules_for

_BATCH = 50
_MIXED = 10  # of each version


@dataclass(frozen=True, kw_only=True)
class Plan:
    rules: dict[tuple[str, str], RuleSet]
    tolerance: Tolerance
    annotated: bool
    url: str | None
    ca_file: Path | None
    tls_server_name: str | None
    live: bool
    count: int
    seed: int

    async def test(self, crds: list[Crd], job: Job | None = None) -> list[Results]:
        """Tests each CRD, or if there are rules, only those that have some. Live objects need a job."""
        chosen = [crd for crd in crds if self._rules_of(crd) or not (self.rules or self.annotated)]
        if not chosen:
            raise BadInput(Fact("authoring.no-rules-for", crds=crds, rules=[*self.rules.values()]))
        return [await self._test(crd, job) for crd in chosen]

    async def _test(self, crd: Crd, job: Job | None) -> Results:
        async with self._conversion(crd) as (label, review):
            run = Run(crd, label, review, self.tolerance)
            if len(crd.versions) == 1:
                run.results.warn(Reason.NO_OBJECTS, Fact("authoring.single-version"))
                return run.results
            if review is strategy_none and RULES_ANNOTATION in crd.annotations:
                run.results.warn(Reason.RULES_NOT_IN_USE, Fact("authoring.rules-not-in-use"))
            outcome = Outcome(name=crd.name, problems=run.results.problems)
            with job.recording(outcome) if job else contextlib.nullcontext():
                if self.live and job:
                    await run.with_live(job.api)
                else:
                    await run.with_generated(self.count, self.seed)
        return run.results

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
                yield quoted(client.url), client.review


class Run:
    """This is the test of one CRD."""

    def __init__(self, crd: Crd, label: Fact, review: Review, tolerance: Tolerance) -> None:
        self.results = Results(name=crd.name, conversion=label, converts=review is not strategy_none)
        self._crd = crd
        self._traveller = Traveller(crd, review, tolerance)
        self._samples: dict[str, list[Json]] = {}  # of each version, a few objects that were not refused

    async def with_generated(self, count: int, seed: int) -> None:
        crd, results, cel_rules = self._crd, self.results, 0
        with self._concluding():
            texts = await self._wellformed_texts(seed) if results.converts else {}
            for version in crd.versions:
                generator = Generator(crd, version, seed, texts)
                stream = generator.objects(count)
                results.versions[version] = {"objects": 0}
                while batch := list(itertools.islice(stream, _BATCH)):
                    await self._send(batch, version, live=False)
                results.note_reach(version, len(generator.fields), len(generator.fields & generator.reached))
                for node in (crd.schema(version), *generator.fields):
                    cel_rules += len(node.raw.get(CEL) or ())
            if cel_rules:
                results.warn(Reason.RULES_NOT_CHECKED, Fact("authoring.cel", rules=cel_rules))
            await self._send_mixed()
            for finding in results.findings.values():
                await self._shrink(finding)

    async def with_live(self, api: Api) -> None:
        """Reads through the stored versions, as reading another would count as traffic on it."""
        installed, results = await read_crd(api, self._crd.name), self.results
        served = [version for version in installed.served if version in self._crd.versions]
        with self._concluding():
            for version in [version for version in served if version in installed.stored] or served[:1]:
                results.versions[version] = {"objects": 0}
                batch: list[Json] = []
                async for obj in objects(api, installed.resource(version)):
                    batch.append(obj)
                    if len(batch) == _BATCH:
                        await self._send(batch, version, live=True)
                        batch = []
                await self._send(batch, version, live=True)
            await self._send_mixed()
        if not served:
            results.fail(Reason.NO_SHARED_VERSION, Fact("authoring.not-served"))
        elif not (results.problems or results.trips):
            results.warn(Reason.NO_OBJECTS, Fact("authoring.no-objects"))

    @contextlib.contextmanager
    def _concluding(self) -> Iterator[None]:
        """Sums up what the body found, even if the webhook became unusable on the way."""
        faults = self._traveller.protocol_faults
        try:
            yield
        except Breach as breach:
            faults[breach.fact] = None
        except WebhookUnreachable as error:
            self.results.fail(Reason.UNPROVEN, Fact("authoring.unreachable", error=error))
        for fault in faults:
            self.results.fail(Reason.PROTOCOL, fault)
        self.results.conclude()

    async def _wellformed_texts(self, seed: int) -> dict[Schema, list[str]]:
        """Collects, for each field, the texts that the conversion gave it and did not merely copy.

        Chance never makes a duration, a cron line or YAML, so the code that parses those would go untried.
        """
        found: dict[Schema, list[str]] = defaultdict(list)
        for source, via in itertools.permutations(self._crd.versions, 2):
            batch = list(Generator(self._crd, source, seed).objects(_BATCH))
            for obj, converted in zip(batch, await self._traveller.each(batch, via), strict=True):
                copied = {value for _, value, _ in values_in(obj, ANYTHING) if type(value) is str}
                for _, value, node in values_in(converted, self._crd.schema(via)):
                    is_new = node.type == "string" and type(value) is str and value not in copied
                    if is_new and not any(violations(value, ANYTHING, node)):
                        found[node].append(value)
        return found

    async def _send(self, batch: list[Json], source: str, *, live: bool) -> None:
        self.results.versions[source]["objects"] += len(batch)
        await asyncio.sleep(0)  # rules never wait, and a signal must be heard
        refused = set()
        for via in self._crd.versions:
            if via != source:
                for trip in await self._traveller.trips(batch, source, via):
                    self.results.record(trip, live=live)
                    if trip.refusal:
                        refused.add(id(trip.sent))
        if not self._samples.get(source):
            self._samples[source] = [obj for obj in batch if id(obj) not in refused][:_MIXED]

    async def _send_mixed(self) -> None:
        """Checks that objects convert together as they do alone, since a list may hold any versions."""
        for target in self._crd.versions:
            others = [obj for version, sample in self._samples.items() if version != target for obj in sample]
            batch = list({obj["metadata"]["uid"]: obj for obj in others}.values())
            Random(0).shuffle(batch)
            alone = [result for obj in batch for result in await self._traveller.each([obj], target)]
            with contextlib.suppress(WebhookRefused, Breach):
                if await self._traveller.convert(batch, target) == alone:
                    continue
            if not any(isinstance(result, WebhookRefused) for result in alone):
                self._traveller.protocol_faults[Fact("authoring.mixed-batch")] = None

    async def _shrink(self, finding: Finding) -> None:
        async def fails(candidate: Json) -> bool:
            (trip,) = await self._traveller.trips([candidate], finding.source, finding.via)
            if (finding.kind, finding.path) in trip.faults:
                finding.example = trip
            return finding.example is trip

        if finding.example:
            await shrink(finding.example.sent, self._crd.schema(finding.source), fails)
