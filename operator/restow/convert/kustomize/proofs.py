"""Shows that each step of a kustomization does the same to a manifest after the conversion.

Patching and then converting must give what converting both and then patching gives. The path of a
replacement, a var or a field spec must lead to the same values.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from restow.convert.carried import Carried, Refused
from restow.convert.conversions import NoConversion
from restow.convert.fitting import invalid, schemas_along
from restow.convert.kustomize.patching import patched, redirected, touched
from restow.convert.kustomize.resources import Members, Sort
from restow.convert.kustomize.ties import Ties
from restow.convert.kustomize.uses import ANY_DEPTH, Access, Field
from restow.convert.mentions import Mention, Role
from restow.convert.mover import Mover
from restow.convert.spots import Spot
from restow.convert.trees import Keys, keys_of, moved
from restow.model.facts import Fact
from restow.model.paths import Moves, Path
from restow.model.reasons import Reason
from restow.model.schema.comparison import needs_comparison
from restow.model.schema.tree import Schema
from restow.model.values import Json, children, dig, same

State = tuple[Json, Carried]  # a manifest, and what the conversion makes of it

_FIXED = (("metadata", "name"), ("metadata", "namespace"), ("kind",))  # no conversion may change these
# What kustomize sets is not known, so one of these stands in for it.
_SAMPLES = {"integer": 7, "number": 7, "boolean": True, "object": {}, "array": []}


class Proofs:
    def __init__(self, ties: Ties, mover: Mover) -> None:
        self._ties, self._mover = ties, mover
        self._patched: dict[Mention, list[State]] = defaultdict(list)  # as each patch in turn leaves it
        self._moves: dict[Mention, Moves] = {}  # also of the fields that only patches give it

    async def run(self) -> None:
        await self._prove_patches()
        await self._prove_fields()

    async def _prove_patches(self) -> None:
        ties, trials = self._ties, []
        for spot, reach in ties.overlays.patches.items():
            sorts = ties.resources.sorts_in(reach & ties.changing).items()
            doubted = sum(found for sort, found in sorts if self._needs_trial(spot, sort))
            if doubted and isinstance(spot.value, dict | list):
                role = Role.OPERATIONS if isinstance(spot.value, list) else Role.PATCH
                trials.append((ties.join(spot, role, doubted), self._changing(doubted)))
        for patch, manifests in trials:  # one patch may set a field that another removes
            for manifest in manifests:
                moves = self._moves.setdefault(manifest, dict(manifest.moves))
                if carried := await self._carried(manifest, patched(manifest.value, patch.value)[0]):
                    moves.update(carried.moves)
        for patch, manifests in trials:
            await self._try_patch(patch, manifests)
        for spot, reach in ties.overlays.patches.items():
            if (mention := ties.mentions.get(spot)) and mention.must_change:
                if mention.changes and not mention.only_relabels and reach & ~ties.changing:
                    mention.refuse(Reason.PATCH_UNPROVEN, Fact("convert.shared"))
                ties.tie(mention, reach)

    def _needs_trial(self, patch: Spot, sort: Sort) -> bool:
        """Tells whether the patch itself changes, or the two versions differ in something that it touches."""
        mention, schemas = self._ties.mentions.get(patch), self._schemas(sort)
        if not schemas or (mention and mention.after is not None and not mention.only_relabels):
            return True
        for keys in touched(patch.value):
            old, new = (schemas_along(schema, keys) for schema in schemas)
            if not keys or len(old) != len(keys):
                return True
            if [one.type for one in old] != [one.type for one in new] or needs_comparison(old[-1], new[-1]):
                return True
        return False

    async def _try_patch(self, patch: Mention, manifests: list[Mention]) -> None:
        """Tries a patch on each manifest as it is written, and as the patches before have left it."""
        if patch.role is Role.OPERATIONS:
            edits = (redirected(patch.value, each.value, self._moves[each]) for each in manifests)
            patch.after = next((edit for edit in edits if edit is not patch.value), None)
        for manifest in manifests:
            earlier = [(before, carried.obj) for before, carried in self._patched[manifest][-1:]]
            for before, after in [(manifest.value, manifest.after), *earlier]:
                if not patch.problems and not await self._commutes(patch, manifest, before, after):
                    fact = Fact("convert.other-effect", what=manifest.label, target=manifest.target)
                    patch.refuse(Reason.PATCH_UNPROVEN, fact)

    async def _commutes(self, patch: Mention, manifest: Mention, before: Json, after: Json) -> bool:
        if manifest.file.is_template:
            return False  # what it renders is not known
        if patch.role is Role.OPERATIONS:
            needed = redirected(patch.value, manifest.value, self._moves[manifest])
            if needed is not patch.value and needed != patch.after:
                return False
        before, misses = patched(before, patch.value)
        after, new_misses = patched(after, patch.after or patch.value)
        wanted = await self._carried(manifest, before)
        if wanted is None or new_misses != misses or not same(after, wanted.obj):
            return False
        self._patched[manifest].append((before, wanted))
        lost = self._mover.unallowed(manifest.crd, before, wanted.lost)
        return not (lost or invalid(after, manifest.crd.schema(manifest.target), whole=False))

    async def _prove_fields(self) -> None:
        ties = self._ties
        # The resources in which a path is known to stay as it is. Many overlays use the same paths.
        unmoved: dict[tuple[Keys, Access], Members] = defaultdict(int)
        for field, reach in ties.overlays.fields.items():
            sorts = ties.resources.sorts_in(reach & ties.changing & ~unmoved[field.keys, field.access])
            doubted = sum(found for sort, found in sorts.items() if self._may_move(field, sort))
            states = {each: await self._states(each, field) for each in self._changing(doubted)}
            wanted = _followed(field, [state for own in states.values() for state in own if state])
            failing = [
                each for each, own in states.items() if not all(_holds(field, wanted, one) for one in own)
            ]
            if wanted != field.keys and reach & ~doubted:  # the others need the path as it is
                failing += states
            if failing:
                fact = Fact(
                    "convert.field-changes", path=field.keys, what=failing[0].label, target=failing[0].target
                )
                ties.refuse(field.spot, Role.FIELD, fact, doubted)
            elif wanted != field.keys:
                ties.join(field.spot, Role.FIELD, doubted).after = field.separator.join(wanted)
            else:
                unmoved[field.keys, field.access] |= sum(sorts.values())

    def _may_move(self, field: Field, sort: Sort) -> bool:
        schemas = self._schemas(sort)
        return field.keys not in _FIXED and (not schemas or needs_comparison(*schemas))

    async def _states(self, manifest: Mention, field: Field) -> list[State | None]:
        """Returns a manifest as written, as patches leave it, and with a field set. None is a failure."""
        if manifest.file.is_template:  # it is converted only if none of its own fields moves
            return [None] if field.access is Access.CREATE else []
        states: list[State | None] = [(manifest.value, Carried(manifest.after, manifest.moves))]
        states += self._patched[manifest]
        is_created = field.access is Access.CREATE and not any(_found(manifest.value, field.keys))
        if is_created and (sample := _sample(manifest, field.keys)):
            before, _ = patched(manifest.value, sample)
            carried = await self._carried(manifest, before)
            states.append((before, carried) if carried else None)
        return states

    def _schemas(self, sort: Sort) -> tuple[Schema, Schema] | None:
        """Returns the old and the new schema of some resources, if these alone decide what changes."""
        crd = sort.crd
        if crd is None or sort.version not in crd.versions or not self._mover.only_relabels(crd):
            return None
        return crd.schema(sort.version), crd.schema(sort.target)

    def _changing(self, resources: Members) -> list[Mention]:
        return [manifest for manifest in self._ties.resources.manifests(resources) if manifest.changes]

    async def _carried(self, manifest: Mention, obj: Json) -> Carried | None:
        try:
            return await self._mover.carry(obj, manifest)
        except (Refused, NoConversion):
            return None


def _sample(manifest: Mention, keys: Keys) -> Any:
    """Returns a patch that sets a field of a manifest, or None if its kind has no such field."""
    is_known = manifest.version in manifest.crd.versions
    along = schemas_along(manifest.crd.schema(manifest.version if is_known else manifest.target), keys)
    if not keys or (is_known and len(along) < len(keys)):
        return None
    sample: Any = _SAMPLES.get(along[-1].type or "", "restow") if len(along) == len(keys) else "restow"
    for depth in reversed(range(len(keys))):
        is_list = depth < min(len(along), len(keys) - 1) and along[depth].type == "array"
        sample = {keys[depth]: [sample] if is_list else sample}
    return sample


def _followed(field: Field, states: list[State]) -> Keys:
    """Returns the keys at which the first value that moves is afterwards, if the path can be given those."""
    for before, carried in states:
        for path in _found(before, field.keys):
            keys = keys_of(moved(path, carried.moves))
            can_be_written = field.separator and all(key.replace("-", "").isalnum() for key in keys)
            if keys != keys_of(path) == field.keys and can_be_written:
                return keys
    return field.keys


def _holds(field: Field, wanted: Keys, state: State | None) -> bool:
    """Tells whether the wanted keys lead after the conversion to the values that a field had before."""
    if state is None:
        return False
    before, carried = state
    olds, news = list(_found(before, field.keys)), list(_found(carried.obj, wanted))
    if [moved(path, carried.moves) for path in olds] != news:
        return False
    if wanted != field.keys and field.separator == "." and any(len(path) != len(wanted) for path in news):
        return False  # this syntax would need an index
    return all(same(dig(before, *old), dig(carried.obj, *new)) for old, new in zip(olds, news, strict=True))


def _found(value: Any, keys: Keys, path: Path = ()) -> Iterator[Path]:
    """Yields the paths at some keys, through any lists. A text counts, as kustomize can go into it."""
    if not keys or (isinstance(value, str) and keys[0] != ANY_DEPTH):
        yield path
    elif isinstance(value, list) or keys[0] == ANY_DEPTH:
        if isinstance(value, dict):
            yield from _found(value, keys[1:], path)
        for step, item in children(value):
            yield from _found(item, keys, (*path, step))
    elif isinstance(value, dict) and keys[0] in value:
        yield from _found(value[keys[0]], keys[1:], (*path, keys[0]))
