"""Translates one text. Every line keeps its number, so a compiler's messages fit the CUDA source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import device_names, host_names, library_names
from .lexer import Token, call_punctuation, code_after, code_only, line_of, tokenize
from .problem import Problem
from .project import Project

RENAMES = host_names.RENAMES | device_names.RENAMES | library_names.RENAMES
HEADERS = host_names.HEADERS | library_names.HEADERS
# HIP has CUDA's launch syntax, but only nvcc allows the spaces that some editors put into it.
_SPACED_LAUNCH = re.compile(r"(?<!operator)(?<!operator )(<<[ \t]*<)[^;{}]*?(>>[ \t]*>)(?=\s*\()")
_ASM_KEYWORDS = frozenset({"asm", "__asm", "__asm__"})
_LINE_END = re.compile(r"\\?\r?\n")
# PTX writes ld.global.f32, and no AMD or x86 instruction has a dot in its name.
_PTX = re.compile(
    r"""(?:^|[;{\n]|\\n) (?:\s|\\[nt])* (?:@!?%?\w+\s+)?
        (?: (?!llvm\.)[a-z][a-z0-9]*\.[a-z] | \.reg\b | (?:trap|exit|brkpt)\s*; )""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Translation:
    text: str
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class _Edit:
    start: int
    end: int
    text: str


def hipify(text: str, project: Project | None = None) -> Translation:
    """`text` with CUDA's API renamed to HIP's. Comments, strings and all other names stay.

    Without a `project`, a name that looks like NVIDIA's is taken for theirs, and a quoted header for one's own.
    """
    edits = list(_launch_edits(text))
    problems: list[Problem] = []
    for token in tokenize(text):
        for outcome in _translate(token, project):
            if isinstance(outcome, str):
                problems.append(Problem(line_of(token), outcome))
            else:
                edits.append(outcome)
    return Translation(_apply(text, edits), tuple(problems))


def _apply(text: str, edits: list[_Edit]) -> str:
    pieces: list[str] = []
    position = 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        if edit.start >= position:  # or else it is inside an argument that was dropped
            pieces += (text[position : edit.start], edit.text, *_LINE_END.findall(text, edit.start, edit.end))
            position = edit.end
    return "".join(pieces) + text[position:]


def _launch_edits(text: str) -> Iterator[_Edit]:
    if re.search(r"<<[ \t]+<|>>[ \t]+>", text):
        for launch in _SPACED_LAUNCH.finditer(code_only(text)):
            yield _Edit(*launch.span(1), "<<<")
            yield _Edit(*launch.span(2), ">>>")


def _translate(token: Token, project: Project | None) -> Iterator[_Edit | str]:
    """What to put in the token's place, and why that will not do. Nothing keeps it."""
    name = token[0]
    if token.lastgroup == "include":
        yield from _translate_include(token, project)
    elif token.lastgroup != "name":
        return
    elif name in RENAMES:
        yield _Edit(*token.span(), RENAMES[name])
    elif name in library_names.DIFFERENT_CALLS:
        equal, difference = library_names.DIFFERENT_CALLS[name]
        yield _Edit(*token.span(), equal)
        yield f"{name} is now {equal}, which {difference}. Adjust the call."
    elif name in device_names.WITHOUT_MASK or name in device_names.WHOLE_CALLS or name in device_names.HINTED_STORES:
        yield from _translate_call(token)
    elif name in _ASM_KEYWORDS and _is_ptx(token):
        yield "inline PTX has no HIP equal. Write it in C++, or keep it in a file that only NVIDIA builds."
    elif project is not None and name in project.names:
        return
    elif host_names.VENDOR_NAME.match(name) or device_names.VENDOR_NAME.fullmatch(name):
        yield f"{name} has no HIP equal that hipify knows. Use another call, or keep it in a file for NVIDIA only."


def _translate_include(token: Token, project: Project | None) -> Iterator[_Edit | str]:
    header = token["header"]
    name = header[1:-1]
    is_own = header.startswith('"') if project is None else name.rpartition("/")[2] in project.file_names
    if is_own and (header.startswith('"') or name not in HEADERS):
        return
    if name in HEADERS:
        yield _Edit(*token.span("header"), f"<{HEADERS[name]}>")
    elif host_names.VENDOR_HEADER.match(name):
        yield f"{header} has no HIP equal that hipify knows. Include it only from a file for NVIDIA."


def _translate_call(function: Token) -> Iterator[_Edit | str]:
    name, text, marks = function[0], function.string, call_punctuation(function)
    if name in device_names.WHOLE_CALLS and marks:
        yield _Edit(function.start(), marks[-1].end(), device_names.WHOLE_CALLS[name])
    elif name in device_names.WITHOUT_MASK and len(marks) > 2:
        end = marks[1].end()
        while text.startswith((" ", "\t"), end):
            end += 1
        yield _Edit(function.start(), end, device_names.WITHOUT_MASK[name] + "(")
    elif name in device_names.HINTED_STORES and len(marks) == 3:
        yield _Edit(*function.span(), "(void)(*")
        yield _Edit(*marks[1].span(), ") = (")
        yield _Edit(*marks[2].span(), "))")
    else:
        yield f"{name} takes other arguments in HIP, so it can be translated only where it is called with its own."


def _is_ptx(keyword: Token) -> bool:
    instructions = []
    for token in code_after(keyword):
        if token.lastgroup == "string":
            instructions.append(token[0].partition("(")[2] if token["fence"] is not None else token[0][1:-1])
        elif token[0] == ";" or (instructions and token[0] == ")"):
            break
    return _PTX.search("".join(instructions)) is not None
