"""Proposes random scalars for a schema, with a taste for those that conversions get wrong.

A proposal aims at the schema's rules, and may miss. The generator checks it, and asks again.
"""

import math
from random import Random
from typing import Any

from restow.authoring.roundtrip.patterns import read_pattern, sample
from restow.model.schema.tree import Schema
from restow.model.values import Json
from restow.rules.scalars import integer_limit

_WORDS = ("alpha", "web", "db", "main", "x", "Blue", "cache-1", "example.com")
_AWKWARD = (
    *("", " ", " padded ", "0", "007", "-1", "+5", "1.50", "1e3", "9223372036854775808", "true", "null"),
    *("::1", "a:", "a,b", "two\nlines", 'say "hi"', "back\\slash", "<&>", "Ünïcödé", "日本語", "🙂", "100Mi"),
)
_SEPARATORS = ":::/,.-=@ "
# Text of each format that the API server checks, with a number from 10 to 59 in place of {}.
_FORMATS = {
    "date": "20{}-03-14",
    "datetime": "20{}-03-14T09:30:00Z",
    "duration": "{}m30s",
    "byte": "dGV4{}Ag",
    "ipv4": "192.0.2.{}",
    "ipv6": "2001:db8::{}",
    "cidr": "10.{}.0.0/16",
    "mac": "02:00:00:00:00:{}",
    "hostname": "host{}.example.com",
    "email": "user{}@example.com",
    "uri": "https://example.com/{}",
    "bsonobjectid": "507f1f77bcf86cd7994390{}",
    "hexcolor": "#00ff{}",
    "rgbcolor": "rgb({},0,0)",
    "ssn": "000-00-00{}",
    "creditcard": "4111111111111111",
    "isbn13": "9780000000002",
    **dict.fromkeys(("isbn", "isbn10"), "0000000000"),
    **dict.fromkeys(("k8sshortname", "k8slongname"), "name-{}"),
    **{f"uuid{version}": f"000000{{}}-0000-{version or 4}000-8000-000000000000" for version in ("", 3, 4, 5)},
}


def text(rules: Json, random: Random) -> str:
    least = rules.get("minLength", 0)
    if template := _FORMATS.get(rules.get("format", "").replace("-", "")):
        return template.format(random.randint(10, 59))
    if "pattern" in rules and (tree := read_pattern(rules["pattern"])) is not None:
        return sample(tree, random, stretch=random.choice((1, 3, 6, least + random.randint(0, 12))))
    return _free_text(random).ljust(min(least, 1 << 20), "a")[: rules.get("maxLength")]


def _free_text(random: Random) -> str:
    luck = random.random()
    if luck < 0.35:
        return random.choice(_WORDS) + random.choice(("", str(random.randint(0, 99))))
    if luck < 0.5:
        return str(random.randint(0, 9999))
    if luck < 0.75:
        parts = [random.choice((*_WORDS, "80", "8443", "080")) for _ in range(random.choice((1, 1, 1, 2, 3)))]
        return random.choice(_SEPARATORS).join([random.choice(_WORDS), *parts])
    return random.choice(_AWKWARD) if luck < 0.98 else "long" * 80


def number(schema: Schema, rules: Json, random: Random) -> Any:
    limit = integer_limit(schema) if schema.type != "number" else 1 << 53
    low, high = max(rules.get("minimum", -limit), -limit), min(rules.get("maximum", limit - 1), limit - 1)
    edge = random.choice((0, 1, -1, low, high, math.floor(low) + 1, math.ceil(high) - 1))
    between = random.randint(math.floor(low), max(math.floor(low), math.ceil(high)))
    found = random.choice((edge, between, random.randint(0, 10), random.randint(0, 9999)))
    if step := rules.get("multipleOf"):
        found = found // step * step
    elif schema.type == "number" and random.random() < 0.5:
        found = random.choice((found + 0.5, found / 10, low + (high - low) * random.random()))
    found = min(max(found, low), high)
    is_whole = schema.type != "number" or found == int(found)  # the API server prints 1.0 as 1
    return int(found) if is_whole else found


def anything(random: Random, depth: int = 2) -> Any:
    """Returns a value for a field that has no schema."""
    luck = random.random()
    if depth and luck < 0.2:
        return {word: anything(random, depth - 1) for word in random.sample(_WORDS, random.randint(0, 2))}
    if depth and luck < 0.3:
        return [anything(random, depth - 1) for _ in range(random.randint(0, 3))]
    return random.choice((_free_text(random), random.randint(-5, 500), 0.25, True, False))
