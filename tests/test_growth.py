"""Work grows with the input, and no faster. It is counted in calls, which no busy machine changes."""

import cProfile
import pstats

import pytest
import yaml

from restow.files.parsing import BadFile, parse_documents
from tests.support.releases import against, crd
from tests.support.schemas import STRING, with_spec


def rendered(count):
    """As `helm template` prints a chart with that many CRDs."""

    def numbered(number):
        manifest = crd(v1=with_spec(size=STRING | {"description": "How large it is."}))
        manifest["metadata"]["name"] = f"widgets.g{number}.example.com"
        manifest["spec"]["group"] = f"g{number}.example.com"
        return f"---\n# Source: chart/templates/{number}.yaml\n{yaml.safe_dump(manifest)}"

    return "".join(map(numbered, range(count)))


def test_comparing_ten_times_the_crds_takes_at_most_fifteen_times_the_calls(tmp_path):
    def calls(count):
        text = rendered(count)
        with cProfile.Profile() as profile:
            result = against(tmp_path, text, text)
        assert (result.code, len(result.json["crds"])) == (0, count)
        return pstats.Stats(profile).total_calls

    calls(1)  # for the imports
    assert calls(200) <= 15 * calls(20)


def test_refusing_aliases_costs_what_is_written_and_not_what_they_expand_to():
    doubling = "".join(f"a{level + 1}: &a{level + 1} [*a{level}, *a{level}]\n" for level in range(40))

    with cProfile.Profile() as profile, pytest.raises(BadFile):
        parse_documents(f"a0: &a0 [x, x]\n{doubling}".encode(), "f")

    assert pstats.Stats(profile).total_calls < 5000
