"""What a user's source defines for itself, so that its own names are not taken for NVIDIA's."""

import re
from dataclasses import dataclass

from .lexer import code_only

_DECLARATION = re.compile(
    r"""
      \#[ \t]*define[ \t]+(\w+)
    | \}\s*(\w+)\s*;
    | \b(?!(?:return|else|case|do|new|delete|throw|goto|const|sizeof|if|ifdef|ifndef|elif|defined|typename)\b)
      \w+(?:(?:[ \t]+|[*&>]+[ \t]+|[ \t]+[*&]+)(?=(\w+)\s*[(\[{=;,:)]))
    """,
    re.VERBOSE,
)
_DEFINED_MACRO = re.compile(r"(\#[ \t]*define[ \t]+)(\w+)")


@dataclass(frozen=True)
class Project:
    names: frozenset[str] = frozenset()
    file_names: frozenset[str] = frozenset()


def declared_names(text: str) -> frozenset[str]:
    """Macros, types, functions and variables, as far as they show without parsing C++."""
    # What follows a macro's name is its body, though it looks like a declaration of that type.
    code = _DEFINED_MACRO.sub(r"\1\2;", code_only(text))
    return frozenset(name for found in _DECLARATION.findall(code) for name in found if name)
