import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restow.model.facts import BadInput
from restow.model.paths import Wildcard, covers, format_path, generalise, parse_path, split_paths

KEYS = st.text(max_size=6) | st.sampled_from(["*", "a.b/c", "0", 'x"y', "a,b"])
CONCRETE = st.lists(KEYS | st.integers(0, 10**6), min_size=1, max_size=5).map(tuple)
PATHS = st.lists(KEYS | st.integers(0, 99) | st.sampled_from(Wildcard), min_size=1, max_size=5).map(tuple)
seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(PATHS, max_size=3))
def test_printed_paths_read_back_also_from_a_list(paths):
    assert [parse_path(text) for text in split_paths(", ".join(map(format_path, paths)))] == paths


@seeded
@given(CONCRETE, CONCRETE)
def test_the_path_in_a_finding_allows_what_is_below_it_and_not_what_is_above(path, below):
    pattern = parse_path(format_path(generalise(path)))

    assert covers(pattern, path)
    assert covers(pattern, path + below)
    assert not covers(pattern, path[:-1])


@pytest.mark.parametrize(
    ("pattern", "path", "covered"),
    [
        ("*", ("spec", 0), True),
        ("spec.tls", ("spec", "tlsMode"), False),
        ("spec.a[*]", ("spec", "a", "0"), False),
        ("spec.a[1]", ("spec", "a", 0), False),
        ("spec.*.b", ("spec", "a", "b"), True),
        ('spec["*"]', ("spec", "a"), False),
        (".spec.a", ("spec", "a"), True),
    ],
)
def test_what_a_pattern_covers(pattern, path, covered):
    assert covers(parse_path(pattern), path) == covered


@pytest.mark.parametrize(
    "text", ["", ".", "spec.", "spec..a", "spec[", "spec[-1]", "spec.a*", "a b", 'a["b]']
)
def test_a_typo_is_refused_and_never_read_as_everything(text):
    with pytest.raises(BadInput):
        parse_path(text)
