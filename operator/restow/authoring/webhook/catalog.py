"""The kinds that a webhook converts, kept in step with their CRDs."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence

from restow.model.crd import Crd
from restow.model.facts import BadInput, Fact
from restow.model.values import Json, dig
from restow.rules.conversion import Conversion
from restow.rules.rule import RuleSet
from restow.rules.syntax import RULES_ANNOTATION, rules_for


class Catalog:
    def __init__(self, from_files: Mapping[tuple[str, str], RuleSet]) -> None:
        self.conversions: dict[tuple[str, str], Conversion] = {}
        self.errors: dict[str, list[BadInput]] = {}  # by the CRD's name
        self._from_files = from_files

    def may_want(self, crd: Json) -> bool:
        """Judges by metadata alone, which is cheap to list."""
        group = crd["metadata"]["name"].partition(".")[2]
        return RULES_ANNOTATION in (dig(crd, "metadata", "annotations") or {}) or any(
            group == known for known, _ in (*self._from_files, *self.conversions)
        )

    def start(self, crds: Iterable[Crd], files: Sequence[str] = ()) -> None:
        """Refuses rules that do not fit.

        Without `files` they are a cluster's, where one faulty annotation must not make the rest unreadable.
        """
        found = {(crd.group, crd.kind): crd for crd in crds}
        for key, rules in self._from_files.items():
            if key not in found:
                raise BadInput(Fact("authoring.no-such-crd", rules=rules, files=files))
        faulty = {key: errors for key, crd in found.items() if (errors := self.update(crd))}
        for key, errors in faulty.items():
            if files or key in self._from_files or not self.conversions:
                raise errors[0]

    def update(self, crd: Crd) -> list[BadInput]:
        """Always takes the new schemas: the API server prunes by them, so old ones would lose fields.

        If the new rules are faulty the earlier ones stay, less any that no longer fit.
        """
        key = crd.group, crd.kind
        earlier = self.conversions[key].rules if key in self.conversions else None
        conversion, errors = None, []
        try:
            if rules := rules_for(crd, self._from_files.get(key)):
                conversion = Conversion(crd, rules)
                errors = conversion.errors
        except BadInput as error:
            errors = [error]
        if conversion and not errors:
            self.conversions[key] = conversion
        elif earlier:
            del self.conversions[key]  # better unreadable than converted by old schemas
            with contextlib.suppress(BadInput):
                self.conversions[key] = Conversion(crd, earlier)
        if errors or key in self.conversions or crd.name in self.errors:
            self.errors[crd.name] = errors
        return errors
