"""rocm_ep.register_operator, which checks a definition while the mistake is still near its cause."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_ep._base.errors import InputError
from rocm_ep._graph.custom_operators import REGISTERED, Attribute, CustomOperator, attribute_type
from rocm_ep._graph.custom_shapes import ELEMENT_TYPES, check_formula, parse_tensor

_RESERVED_DOMAIN = re.compile(r"|ai\.onnx(\..*)?|com\.microsoft(\..*)?|rocm_ep\..*")
_MOST_THREADS = 1024
_MOST_TYPE_VARIABLES = 2  # ONNX Runtime is told of every combination


def register_operator(
    domain: str,
    name: str,
    *,
    source: str | os.PathLike[str],
    kernel: str,
    inputs: Sequence[str],
    outputs: Sequence[str],
    blocks: str | int,
    threads: int = 256,
    arguments: Sequence[str] = (),
    attributes: Mapping[str, Attribute] | None = None,
    shared_bytes: int = 0,
) -> None:
    """Defines an operator by a CUDA kernel, for the sessions that are created afterwards. It replaces an earlier one.

    `source` is CUDA C++ as text, or the Path of a file. `kernel` takes a pointer to each input and each output, and
    then `arguments`. Tensors are written as "T[*batch, width]", and sizes as "ceil_div(batch * width, 256)".
    """
    try:
        for what, values in (("inputs", inputs), ("outputs", outputs), ("arguments", arguments)):
            if not isinstance(values, list | tuple):
                raise InputError(f"{what} must be a list.")
        text, file = _read_source(source, f"{domain}.{name}.cu")
        operator = CustomOperator(
            domain,
            name,
            text,
            file,
            kernel,
            inputs=tuple(map(parse_tensor, inputs)),
            outputs=tuple(map(parse_tensor, outputs)),
            attributes=dict(attributes or {}),
            arguments=tuple(str(argument).strip() for argument in arguments),
            blocks=str(blocks),
            threads=threads,
            shared_bytes=shared_bytes,
        )
        _check_kernel(operator)
        _check_rules(operator)
    except InputError as error:
        raise InputError(f"The operator {domain}.{name} cannot be registered: {error}") from None
    REGISTERED[domain, name] = operator


def _read_source(source: object, label: str) -> tuple[str, str]:
    if isinstance(source, str):
        return source, label
    if not isinstance(source, os.PathLike):
        raise InputError(f"source must be text or a Path, not {type(source).__name__}.")
    try:
        return Path(source).read_bytes().decode("utf-8-sig", "replace"), str(source)
    except OSError as error:
        raise InputError(f"{source} cannot be read ({error.strerror}).") from None


def _check_kernel(operator: CustomOperator) -> None:
    if not all(isinstance(word, str) and re.fullmatch(r"[\w.-]*", word) for word in (operator.domain, operator.name)):
        raise InputError("its domain and name must be made of letters, digits, dots, hyphens and underscores.")
    if _RESERVED_DOMAIN.fullmatch(operator.domain) or not operator.name:
        raise InputError("it needs a name, and a domain of your own, such as com.example.")
    if "__global__" not in operator.source:
        raise InputError("source has no __global__ function. To name a file, pass a pathlib.Path.")
    called = re.fullmatch(r"(?:\w+::)*(\w+)(?:<[\w\s,:<>-]*>)?", str(operator.kernel))
    if not called or called[1] not in operator.source:
        raise InputError(f"source has no kernel called {operator.kernel!r}.")
    if not isinstance(operator.threads, int) or not 1 <= operator.threads <= _MOST_THREADS:
        raise InputError(f"threads must be an integer from 1 to {_MOST_THREADS}, not {operator.threads!r}.")
    if not isinstance(operator.shared_bytes, int) or operator.shared_bytes < 0:
        raise InputError(f"shared_bytes must be a number of bytes, not {operator.shared_bytes!r}.")


def _check_rules(operator: CustomOperator) -> None:
    if not operator.outputs:
        raise InputError("it needs an output.")
    if len(operator.type_variables) > _MOST_TYPE_VARIABLES:
        raise InputError(f"it may have {_MOST_TYPE_VARIABLES} type variables at most.")
    kinds = {name: attribute_type(declared) for name, declared in operator.attributes.items()}
    for name, kind in kinds.items():
        if kind not in (int, float):
            raise InputError(f"attribute {name} must have an int or a float as its default, or be `int` or `float`.")
    axes = {axis for rule in operator.inputs for axis in rule.axes}
    stars = {axis for axis in axes if axis.startswith("*")}
    plain = {axis for axis in axes if axis.isidentifier()}
    if twice := sorted(
        {star[1:] for star in stars} & (plain | kinds.keys()) | {n for n in plain if kinds.get(n) is float}
    ):
        raise InputError(f"{twice[0]} names two different things. Rename one.")
    integers = plain | {star[1:] for star in stars} | {name for name, kind in kinds.items() if kind is int}
    for rule in operator.outputs:
        if rule.element not in (*ELEMENT_TYPES, *operator.type_variables) or rule.star not in (None, *stars):
            raise InputError(f"no input has the type or the `*` axes of the output {rule}.")
    formulas = [axis for rule in operator.inputs + operator.outputs for axis in rule.axes if axis not in stars]
    for formula in (*formulas, operator.blocks, *(item for item in operator.arguments if item not in kinds)):
        check_formula(formula, integers)
