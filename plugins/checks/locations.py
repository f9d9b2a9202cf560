"""Regular expressions that find a declaration in GLSL, HLSL and Slang, for `find_location`."""

import re

# A type precedes a declared name, and a use follows an operator or one of these words.
_TYPE = r"(?<!\breturn)(?<!\belse)(?<=[\w>}\]])\s+"
_END = r"(?=\s*[;:,\[){])"


def get_declaration_patterns(name: str, *contexts: str) -> list[str]:
    """Return patterns for the declaration of `name`, or of the last part of a dotted name.

    The first ones require each of `contexts` earlier in the statement, so that they select among
    declarations in the branches of an `#if`.
    """
    identifier = re.escape(name.rpartition(".")[2])
    if not identifier:
        return []
    declaration = f"{_TYPE}{identifier}{_END}"
    patterns = [f"{context}[^;{{}}#]*?{declaration}" for context in contexts]
    return [*patterns, declaration, rf"\b{identifier}\b"]


def get_layout_pattern(qualifier: str, number: int) -> str:
    """Return a pattern for GLSL's `qualifier = number`, and for `vk::qualifier(number`."""
    return rf"\b{qualifier}\s*[=(]\s*{number}\b"


def get_parameter_patterns(function: str, patterns: list[str]) -> list[str]:
    """Restrict `patterns` to the parameters of `function`, and to the structs that they name."""
    parameters = rf"\b{re.escape(function)}\s*\([^{{;]*?"
    return [
        restricted
        for pattern in patterns
        for restricted in (
            parameters + pattern,
            rf"\bstruct\s+(\w+)\s*\{{(?=(?s:.*){parameters}\b\1\b)[^}}]*?{pattern}",
        )
    ]
