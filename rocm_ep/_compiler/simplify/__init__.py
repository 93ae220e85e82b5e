"""Rewrites of the ONNX graph that keep its meaning. Each is a file, and runs over the whole graph in turn."""

from rocm_ep._compiler.simplify.batch_norm import fold_batch_norm
from rocm_ep._compiler.simplify.bodies import with_bodies_rewritten
from rocm_ep._compiler.simplify.duplicates import merge_duplicates
from rocm_ep._compiler.simplify.editor import Editor
from rocm_ep._compiler.simplify.gelu import recognise_gelu
from rocm_ep._compiler.simplify.layer_norm import recognise_layer_norm
from rocm_ep._compiler.simplify.log_softmax import recognise_log_softmax
from rocm_ep._compiler.simplify.provenance import with_provenance
from rocm_ep._compiler.simplify.rms_norm import recognise_rms_norm
from rocm_ep._compiler.simplify.roll import recognise_roll
from rocm_ep._compiler.simplify.sibling_products import merge_sibling_products
from rocm_ep._compiler.simplify.upsampling import fold_upsampling
from rocm_ep._graph.model import Graph


def simplify(graph: Graph) -> Graph:
    """The result has the same inputs and outputs. Only they are sure to be in its `types`."""
    graph = merge_duplicates(original := with_bodies_rewritten(graph, simplify))
    editor = Editor(graph)
    for rule in (
        recognise_layer_norm,
        recognise_rms_norm,
        recognise_log_softmax,
        recognise_gelu,
        recognise_roll,
        fold_batch_norm,
        fold_upsampling,
        merge_sibling_products,
    ):
        for node in graph.nodes:
            rule(editor, node)
        if editor.has_changes:
            editor = Editor(graph := editor.finish())
    return with_provenance(original, graph)
