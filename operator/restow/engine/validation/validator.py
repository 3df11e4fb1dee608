"""Tries objects on a version's validation. An API server judges CEL rules and formats, by dry run."""

from collections.abc import Iterator, Sequence
from typing import Any

from restow.engine.proof.losses import broken_rules
from restow.engine.validation.new_rules import Rule, Test, list_keys, new_rules
from restow.engine.validation.ratcheting import is_forgiven
from restow.engine.validation.trial_crd import Question, Result, Trial, ran_out
from restow.kube import errors
from restow.kube.client import Api
from restow.model.crd import Crd
from restow.model.facts import Fact, Notice
from restow.model.findings import Finding
from restow.model.nesting import is_too_deep
from restow.model.paths import Path, format_path
from restow.model.reasons import Reason
from restow.model.resources import CRDS
from restow.model.schema.tree import ANYTHING, Schema
from restow.model.values import Json, dig, encode

_MOST_VALUES, _MOST_BYTES = 500, 1 << 20  # in one request


class Validator:
    """Tries the rules that any of the `earlier` schemas lacks, or every rule if there are none.

    `api` is where the objects live. The dry runs go to `bench` if there is one.
    """

    def __init__(
        self,
        api: Api | None,
        crd: Crd,
        version: str,
        earlier: Sequence[Schema] = (),
        bench: Api | None = None,
    ) -> None:
        self.unjudged: set[Path] = set()  # of rules that some object comes under
        self.obstacle: Fact | None = None  # why they were not judged
        self.lacks_the_right = False
        self._api = api
        self._bench = bench or api
        self._version = version
        self._schema = crd.schema(version)
        self._rules = new_rules(earlier, self._schema)
        if self._bench is None:
            self.obstacle = Fact("engine.no-server")

    @property
    def idle(self) -> bool:
        return not self._rules

    @property
    def can_ask(self) -> bool:
        return self._bench is not None

    def not_checked(self) -> list[Notice]:
        if not self.unjudged:
            return []
        paths = tuple(map(format_path, self.unjudged))
        fact = Fact("engine.rules-not-tried", version=self._version, paths=paths, obstacle=self.obstacle)
        return [Notice(Reason.RULES_NOT_CHECKED, fact)]

    async def findings(self, objects: Sequence[Json]) -> list[list[Finding]]:
        """Judges objects as the version holds them. Give it many at a time."""
        found: list[list[Finding]] = [[] for _ in objects]
        questions: dict[tuple[Rule, bytes], Question] = {}
        waiting: list[tuple[int, Path, Question]] = []
        for index, obj in enumerate(objects):
            for rule, path, value in self._rules.values(obj):
                if rule.test is Test.LIST:
                    found[index] += _list_faults(rule, path, value)
                elif rule.test is Test.KEYWORDS:
                    for fault in _keyword_faults(rule, path, value):
                        found[index].append(self._weighed(fault, obj, path))
                elif value is not None:
                    value = value if path else _as_cel_sees(value, rule)
                    question = questions.setdefault((rule, encode(value)), Question(rule, value))
                    waiting.append((index, path, question))
        # The server would refuse a whole request for one value that the trial nests past its limit.
        results = dict.fromkeys(questions.values(), Result.UNJUDGED)
        for batch in _batches({key: item for key, item in questions.items() if not is_too_deep(key[1])}):
            results |= await self._ask(batch)
        for index, path, question in waiting:
            found[index] += self._meaning(question.rule, results[question], objects[index], path)
        return [list(dict.fromkeys(own)) for own in found]

    def _meaning(self, rule: Rule, result: Result, obj: Json, path: Path) -> list[Finding]:
        if result is Result.UNJUDGED:
            self.unjudged.add(rule.path)
            self.obstacle = self.obstacle or Fact("engine.rule-broken")
            return []
        if result is Result.PASSES:
            restricts = rule.test is Test.CEL_ON_UPDATE and rule.added
            return [Finding(Reason.EDITS_RESTRICTED, path)] if restricts else []
        if rule.test is Test.CEL_ON_CREATE:
            return [Finding(Reason.FAILS_VALIDATION, path)]
        if rule.test is Test.CEL_ON_UPDATE or result is Result.BREAKS:  # neither is ever forgiven
            return [Finding(Reason.OBJECT_FROZEN, path)]
        return [self._weighed(Finding(Reason.FAILS_VALIDATION, path), obj, path)]

    def _weighed(self, fault: Finding, obj: Json, path: Path) -> Finding:
        """Tells a fault that freezes the object. `path` is the rule's, so for a missing field its parent."""
        forgiven = self._api is None or is_forgiven(obj, self._schema, path)
        return fault if forgiven else Finding(Reason.OBJECT_FROZEN, fault.path)

    async def _ask(self, questions: list[Question]) -> dict[Question, Result]:
        trial = Trial(questions)
        causes = await self._refusal(trial)
        results = trial.results(causes)
        if results is None and not ran_out(causes):
            self.obstacle = self.obstacle or Fact("engine.defaults-not-validated")
            return dict.fromkeys(questions, Result.UNJUDGED)
        if results is None and len(questions) == 1:
            return {questions[0]: Result.BREAKS}  # a real write runs out too
        if results is None:
            half = len(questions) // 2
            return await self._ask(questions[:half]) | await self._ask(questions[half:])
        left = [question for question in questions if question not in results]
        return results | (await self._ask(left) if left else {})

    async def _refusal(self, trial: Trial) -> list[Json]:
        if self._bench is None:
            return []
        try:
            await self._bench.create(CRDS.path(), trial.crd(), dry_run=True)
        except (errors.MissingPermission, errors.WebhookDown) as error:
            self._bench, self.obstacle = None, error.fact
            self.lacks_the_right = isinstance(error, errors.MissingPermission)
        except errors.Refused as error:
            causes: list[Json] = dig(error.status, "details", "causes") or []
            if any(cause.get("field") for cause in causes):
                return causes
            # The server's words are left out, as they may quote the values.
            self._bench = None
            self.obstacle = Fact("engine.trial-refused", code=error.code)
        return []


def _keyword_faults(rule: Rule, path: Path, value: Any) -> list[Finding]:
    if value is None and rule.keywords.get("enum"):  # nullable or not, the server finds null in no enum
        return [Finding(Reason.FAILS_VALIDATION, path)]
    return broken_rules(value, ANYTHING, rule.node, path)


def _list_faults(rule: Rule, path: Path, items: Any) -> Iterator[Finding]:
    """Repeated items refuse a create and an apply. Other writes pass if the stored list has them too."""
    if not isinstance(items, list):
        return
    if keys := list_keys(rule.node):
        items = [[dig(item, key) for key in keys] for item in items]
        nameless = any(all(part is None for part in item) for item in items)
    else:
        nameless = any(item is None or isinstance(item, dict | list) for item in items)
    if nameless:
        yield Finding(Reason.APPLY_BROKEN, path)
    elif len(set(map(encode, items))) < len(items):
        yield Finding(Reason.FAILS_VALIDATION, path)


def _as_cel_sees(obj: Json, rule: Rule) -> Json:
    """Leaves the name out where no rule reads it, so that objects which are alike are sent once."""
    named = b"metadata" in encode(rule.keywords)
    metadata = {key: value for key, value in obj["metadata"].items() if key in ("name", "generateName")}
    return obj | {"metadata": metadata if named else {}}


def _batches(questions: dict[tuple[Rule, bytes], Question]) -> Iterator[list[Question]]:
    batch: list[Question] = []
    size = 0
    for (_, text), question in sorted(questions.items(), key=lambda item: id(item[0][0])):
        if batch and (len(batch) == _MOST_VALUES or size + len(text) > _MOST_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(question)
        size += len(text)
    if batch:
        yield batch
