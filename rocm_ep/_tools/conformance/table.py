"""The table of operators in docs/operators.md, from their declarations."""

from collections import defaultdict
from collections.abc import Iterator, Set

from onnx import defs

from rocm_ep._compiler.lowering.expansion import has_body
from rocm_ep._compiler.operators.declaration import INTERNAL, NEWEST_OPSET, OPERATORS
from rocm_ep._compiler.primitives.dtypes import ELEMENTS, FLOATS, INTEGERS, NUMBERS, DType
from rocm_ep._graph.model import Node

_OLDEST_OPSET = 7
_KINDS = (("all", ELEMENTS), ("numbers", NUMBERS), ("floats", FLOATS), ("integers", INTEGERS))
_BY_BODY = "as ONNX's function"


def _describe(types: Set[DType]) -> str:
    name, covered = next(((name, kind) for name, kind in _KINDS if kind <= types), ("", frozenset()))
    ordinary = sorted(dtype.name for dtype in types & ELEMENTS - covered)
    return ", ".join(filter(None, (name, *ordinary, "short types" * bool(types - ELEMENTS))))


def operator_rows() -> Iterator[tuple[str, str, int, str]]:
    """The domain, the name, the first opset, and the types of the first input."""
    for (domain, name), versions in OPERATORS.items():
        if domain != INTERNAL:
            yield domain, name, versions[-1].since, _describe(versions[0].types)
    for schema in defs.get_all_schemas():
        node = Node("", schema.name, "", NEWEST_OPSET, (), ())
        if not schema.domain and ("", schema.name) not in OPERATORS and has_body(node):
            older = (
                other
                for other in defs.get_all_schemas_with_history()
                if (other.domain, other.name) == ("", node.op_type)
            )
            yield "", schema.name, min(other.since_version for other in older), _BY_BODY


def operator_table() -> str:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for domain, name, since, types in sorted(operator_rows()):
        groups[domain or "ai.onnx", types].append(f"{name} ({since})" if since > _OLDEST_OPSET else name)
    rows = (f"| {domain} | {types} | {', '.join(names)} |" for (domain, types), names in sorted(groups.items()))
    return "\n".join(("| Domain | First input | Operators |", "|---|---|---|", *rows))


if __name__ == "__main__":
    print(operator_table())
