"""Just enough of C++'s lexical grammar to tell code from comments and strings."""

import re
from collections.abc import Iterator

# A match's `lastgroup` is its kind. White space and operators match nothing.
Token = re.Match[str]

_TOKEN = re.compile(
    r"""
      (?P<comment> //(?:\\\r?\n|[^\r\n])* | /\*.*?(?:\*/|\Z) )
    | (?P<include> \#[ \t]*include[ \t]*(?P<header> <[^>\r\n]*> | "[^"\r\n]*" ) )
    | (?P<string>  (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
                 | "(?:\\\r\n|\\.|[^"\\\r\n])*" )
    | (?P<literal> '(?:\\.|[^'\\\r\n])+' | \d(?:'?\w|\.)* )
    | (?P<name>    [^\W\d]\w* )
    | (?P<punctuation> [()\[\]{},;] )
    """,
    re.VERBOSE | re.DOTALL,
)


def tokenize(text: str, start: int = 0) -> Iterator[Token]:
    return _TOKEN.finditer(text, start)


def line_of(token: Token) -> int:
    return token.string.count("\n", 0, token.start()) + 1
