"""Packs a partition's source and its plans into the bytes of an EPContext node."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from rocm_ep import _compiler
from rocm_ep._base.targets import Target
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.model import Graph
from rocm_ep._graph.write import imported_opsets, write_model
from rocm_ep._plan.stored import self_contained
from rocm_ep._runtime.compiled_model.container import Piece, encode
from rocm_ep._runtime.compiled_model.contexts import WEIGHTS_LOCATION
from rocm_ep._runtime.compiled_model.save import DataFile


def pack_container(graph: Graph, plans: Mapping[Target, Piece], options: CompileOptions) -> list[Piece]:
    has_effect = {
        "use_tf32": any(target.tf32_atom for target in plans),
        "tunable_op_enable": False,  # the plans keep the tilings that they were compiled with
        "stage_tiles": any(target.async_copy for target in plans),
    }
    recorded = {key: str(int(value)) for key, value in asdict(options).items() if has_effect.get(key, True)}
    first, *others = (target.name for target in plans)
    description = {
        "target": first,
        "more_targets": others,
        "compiler": _compiler.compiler_version(),
        "options": recorded,
    }
    weights = DataFile(WEIGHTS_LOCATION)
    source = write_model(graph, imported_opsets(graph), weights.add).SerializeToString()
    blobs = [[self_contained(plan)] for plan in plans.values()]
    return encode([[json.dumps(description).encode()], [source], weights.pieces, *blobs])
