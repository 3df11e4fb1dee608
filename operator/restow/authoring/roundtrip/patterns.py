"""Makes random text that matches a schema's pattern."""

import functools
import importlib
import re
import string
import warnings
from random import Random
from typing import Any

# The standard library's parser has no public name. Libraries built on it cannot aim at a length.
_parser = importlib.import_module("re._parser")

_ALPHABET = string.ascii_lowercase + string.digits + string.ascii_uppercase + string.punctuation + " "
_CATEGORIES = {"DIGIT": string.digits, "SPACE": " ", "WORD": f"{string.ascii_letters}{string.digits}_"}
# What Go's syntax has and Python's lacks.
_POSIX = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "lower": "a-z", "upper": "A-Z"}
_POSIX |= {"xdigit": "0-9a-fA-F", "space": r"\s", "word": r"\w", "print": " -~", "graph": "!-~"}
_UNICODE = {"L": "a-zA-Z", "Ll": "a-z", "Lu": "A-Z", "N": "0-9", "Nd": "0-9", "Z": " "}
_GO_ONLY = re.compile(r"\[:(?P<posix>\w+):\]|\\p\{?(?P<unicode>(?<=\{)\w+(?=\})|\w)\}?|\\.|\[\^?\]?|\]")


@functools.lru_cache(maxsize=4096)
def read_pattern(pattern: str) -> Any:
    """Returns its tree, or None if Python cannot parse it. Only RE2 ever runs a pattern."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _parser.parse(_in_python(pattern))
    except (re.error, KeyError, OverflowError, RecursionError):
        return None


def _in_python(pattern: str) -> str:
    in_class = False

    def translate(match: re.Match[str]) -> str:
        nonlocal in_class
        if match["posix"] or match["unicode"]:
            members = _POSIX[match["posix"]] if match["posix"] else _UNICODE[match["unicode"]]
            return members if in_class else f"[{members}]"
        if not match[0].startswith("\\"):
            in_class = match[0] != "]" and not (in_class and match[0].endswith("]"))
        return r"\Z" if match[0] == r"\z" else match[0]

    return _GO_ONLY.sub(translate, pattern)


def sample(tree: Any, random: Random, stretch: int) -> str:
    """Returns text in which repeats run up to `stretch` past their least. It ignores anchors."""
    text = ""
    for operation, argument in tree:
        match operation.name:
            case "LITERAL":
                text += chr(argument)
            case "ANY":
                text += random.choice(_ALPHABET[:36])
            case "NOT_LITERAL":
                text += random.choice(_ALPHABET.replace(chr(argument), ""))
            case "IN":
                text += random.choice(_members(tuple(argument)) or "?")
            case "BRANCH":
                text += sample(random.choice(argument[1]), random, stretch)
            case "SUBPATTERN":
                text += sample(argument[3], random, stretch)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, inner = argument
                count = random.randint(least, min(most, least + stretch))
                within = stretch if count == 1 else min(stretch, 3)  # nested repeats multiply
                text += "".join(sample(inner, random, within) for _ in range(min(count, 4096)))
    return text


@functools.lru_cache(maxsize=4096)
def _members(items: tuple[tuple[Any, Any], ...]) -> str:
    members = ""
    for operation, argument in items:
        if operation.name == "LITERAL":
            members += chr(argument)
        elif operation.name == "RANGE":
            members += "".join(map(chr, range(argument[0], min(argument[1], argument[0] + 127) + 1)))
        elif operation.name == "CATEGORY":
            listed = _CATEGORIES[argument.name.rpartition("_")[2]]
            members += _all_but(listed) if "NOT" in argument.name else listed
    return _all_but(members) if items[0][0].name == "NEGATE" else members


def _all_but(members: str) -> str:
    return "".join(character for character in _ALPHABET if character not in members)
