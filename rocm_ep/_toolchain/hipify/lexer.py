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
    """The line of a token, or of any other match."""
    return token.string.count("\n", 0, token.start()) + 1


def code_after(token: Token) -> Iterator[Token]:
    return (later for later in tokenize(token.string, token.end()) if later.lastgroup != "comment")


def call_punctuation(function: Token) -> list[Token]:
    """The parentheses of the call that this name starts, and the commas between its arguments. Empty if it is none."""
    marks: list[Token] = []
    depth = 0
    for token in code_after(function):
        if depth == 0 and token[0] != "(":
            break
        if token.lastgroup == "punctuation":
            if depth == 0 or (depth == 1 and token[0] in ",)"):
                marks.append(token)
            depth += (token[0] in "([{") - (token[0] in ")]}")
            if depth == 0:
                return marks if token[0] == ")" else []
    return []


def code_only(text: str) -> str:
    """`text` with spaces in place of its comments and strings, so that a pattern can be searched for in it."""

    def blank(token: Token) -> str:
        return re.sub(r"[^\r\n]", " ", token[0]) if token.lastgroup in ("comment", "string") else token[0]

    return _TOKEN.sub(blank, text)
