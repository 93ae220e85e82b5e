"""Translates one text. Every line keeps its number, so a compiler's messages fit the CUDA source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import device_names, host_names
from .lexer import Token, line_of, tokenize

_RENAMES = host_names.RENAMES | device_names.RENAMES
_ASM_KEYWORDS = frozenset({"asm", "__asm", "__asm__"})
_LINE_END = re.compile(r"\\?\r?\n")
# PTX writes ld.global.f32, and no AMD or x86 instruction has a dot in its name.
_PTX = re.compile(
    r"""(?:^|[;{\n]|\\n) (?:\s|\\[nt])* (?:@!?%?\w+\s+)?
        (?: [a-z][a-z0-9]*\.[a-z] | \.reg\b | (?:trap|exit|brkpt)\s*; )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Problem:
    """Something that HIP cannot express."""

    line: int
    message: str

    def describe(self, file: str) -> str:
        return f"{file}:{self.line}: error: {self.message}"


@dataclass(frozen=True)
class Translation:
    text: str
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class _Edit:
    start: int
    end: int
    text: str


def hipify(text: str) -> Translation:
    """`text` with CUDA's API renamed to HIP's. Comments, strings and all other names stay."""
    pieces: list[str] = []
    problems: list[Problem] = []
    position = 0
    for token in tokenize(text):
        if token.start() < position:  # inside an argument that was dropped
            continue
        outcome = _translate(token)
        if isinstance(outcome, str):
            problems.append(Problem(line_of(token), outcome))
        elif outcome is not None:
            line_ends = _LINE_END.findall(text, outcome.start, outcome.end)
            pieces += (text[position : outcome.start], outcome.text, *line_ends)
            position = outcome.end
    pieces.append(text[position:])
    return Translation("".join(pieces), tuple(problems))


def _translate(token: Token) -> _Edit | str | None:
    """What to put in the token's place, or why nothing will do, or None to keep it."""
    if token.lastgroup == "include":
        return _translate_include(token)
    if token.lastgroup != "name":
        return None
    name = token[0]
    if name in _RENAMES:
        return _Edit(*token.span(), _RENAMES[name])
    if name in device_names.WITHOUT_MASK:
        return _replace_through(token, ",", device_names.WITHOUT_MASK[name] + "(")
    if name in device_names.WHOLE_CALLS:
        return _replace_through(token, ")", device_names.WHOLE_CALLS[name])
    if name in _ASM_KEYWORDS and _is_ptx(token):
        return "inline PTX has no HIP equal. Write it in C++, or keep it in a file that only NVIDIA builds."
    if host_names.VENDOR_NAME.match(name) or device_names.VENDOR_NAME.fullmatch(name):
        return f"{name} has no HIP equal that hipify knows. Use another call, or keep it in a file for NVIDIA only."
    return None


def _translate_include(token: Token) -> _Edit | str | None:
    header = token["header"]
    if not header.startswith("<"):  # a quoted name is the project's own file
        return None
    name = header[1:-1]
    if name in host_names.HEADERS:
        return _Edit(*token.span("header"), f"<{host_names.HEADERS[name]}>")
    if host_names.VENDOR_HEADER.match(name):
        return f"{header} has no HIP equal that hipify knows. Include it only from a file for NVIDIA."
    return None


def _code_after(token: Token) -> Iterator[Token]:
    return (later for later in tokenize(token.string, token.end()) if later.lastgroup != "comment")


def _replace_through(function: Token, stop: str, replacement: str) -> _Edit | str:
    """Replace a call from its name through `stop`: its first comma, or its closing parenthesis."""
    text = function.string
    depth = 0
    for token in _code_after(function):
        if depth == 0 and token[0] != "(":
            break
        if depth == 1 and token[0] == stop:
            end = token.end()
            while stop == "," and text.startswith((" ", "\t"), end):
                end += 1
            return _Edit(function.start(), end, replacement)
        if token.lastgroup == "punctuation":
            depth += (token[0] in "([{") - (token[0] in ")]}")
            if depth == 0:
                break
    return f"{function[0]} takes other arguments in HIP, so it can be translated only where it is called with its own."


def _is_ptx(keyword: Token) -> bool:
    instructions = []
    for token in _code_after(keyword):
        if token.lastgroup == "string":
            instructions.append(token[0].partition("(")[2] if token["fence"] is not None else token[0][1:-1])
        elif token[0] == ";" or (instructions and token[0] == ")"):
            break
    return _PTX.search("".join(instructions)) is not None
