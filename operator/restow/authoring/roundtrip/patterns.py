"""Makes random text that matches a schema's pattern."""

import functools
import importlib
import re
import string
from random import Random
from typing import Any

from restow.model.schema.validation import matches

# The standard library's parser has no public name. Libraries built on it cannot aim at a length.
_parser = importlib.import_module("re._parser")

_ALPHABET = string.ascii_letters + string.digits + string.punctuation + " \t\n"
# What stands for one character: a class, a Unicode class, another escape, or a dot.
_ATOM = re.compile(r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*+\]|\\[pPx]\{[^}]*\}|\\[pP]\w|\\x\w\w|\\.|\.")


@functools.lru_cache(maxsize=4096)
def read_pattern(pattern: str) -> Any:
    """Returns its tree, or None if Python cannot parse it. Only RE2 ever runs a pattern."""
    try:
        return _parser.parse(_ATOM.sub(_spelled_out, pattern))
    except (re.error, OverflowError, RecursionError):
        return None


def _spelled_out(atom: re.Match[str]) -> str:
    """Lists the characters that an atom takes. RE2 says which, as Go reads many otherwise than Python."""
    members = [letter for letter in dict.fromkeys(_ALPHABET + atom[0]) if matches(f"^{atom[0]}$", letter)]
    return f"[{re.escape(''.join(members))}]" if members else "(?:)"  # such as \z, which takes none


def sample(tree: Any, random: Random, stretch: int) -> str:
    """Returns text in which repeats run up to `stretch` past their least. It ignores anchors."""
    text = ""
    for operation, argument in tree:
        match operation.name:
            case "LITERAL":
                text += chr(argument)
            case "IN":
                text += chr(random.choice(argument)[1])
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
