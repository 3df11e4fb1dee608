"""For any tree of kustomizations, the real kustomize builds the same objects but for the conversion.

RESTOW_KUSTOMIZE_ROUNDS sets the number of trees.
"""

import os
from collections import Counter

import pytest
import yaml

from tests.support.converting import NEW, OLD, Checkout
from tests.support.kustomizations import RULES, Tree, built, converted, widgets_crd

ROUNDS = int(os.environ.get("RESTOW_KUSTOMIZE_ROUNDS", "20"))


def trees(folder):
    """Yields a checkout for each round, with its builds. Trees that kustomize refuses do not count."""
    seed = found = 0
    while found < ROUNDS:
        seed += 1
        tree = Tree(seed, by_rules=seed % 2)
        (folder / str(seed)).mkdir()
        git = Checkout(folder / str(seed), tree.files, [widgets_crd(tree.by_rules)])
        builds = {top: objects for top in tree.tops if (objects := built(git.root / top))}
        if len(builds) > 1:
            found += 1
            yield tree, git, builds


def differences(tree, git, builds):
    for top, before in builds.items():
        after = built(git.root / top) or []
        if len(after) != len(before):
            yield top, before, after
        for old, new in zip(before, after, strict=False):
            if new not in (old, converted(old, tree.by_rules)):
                yield top, old, new


@pytest.mark.timeout(400 + 10 * ROUNDS)
def test_a_conversion_changes_nothing_else_in_any_build(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(RULES))
    outcomes = Counter()
    for tree, git, builds in trees(tmp_path):
        flags = ("--rules", tmp_path / "rules.yaml") * tree.by_rules
        paths = (".", *[".deploy"] * (".deploy" in builds and tree.chance(0.7)))

        code = git.write(*flags, paths=paths).code

        assert list(differences(tree, git, builds)) == [], git.root
        assert code == 1 or git.run(*flags, paths=paths).code == 0, git.root
        outcomes[code, bool(git.changed)] += 1
    print("Trees by exit status, and by whether a file changed:", dict(outcomes))
    assert outcomes[0, True] >= ROUNDS / 5  # leaving everything alone would pass too


def test_replacing_the_api_version_does_change_builds(tmp_path):
    for tree, git, builds in trees(tmp_path):
        for name, text in git.files.items() if not tree.by_rules else ():
            (git.root / name).write_text(text.replace(OLD, NEW))
        if any(differences(tree, git, builds)):
            return
    pytest.fail("No tree shows the damage.")
