"""Loads a model for a command that looks at its nodes."""

from pathlib import Path

from rocm_ep._graph.load import load_model
from rocm_ep._graph.loaded import Model
from rocm_ep._runtime.compiled_model.contexts import expand_contexts, read_contexts


def load_source(path: Path) -> tuple[Model, dict[str, str]]:
    """The model, or the source of a compiled one and the options that it was compiled with."""
    model, contexts = read_contexts(load_model(path))
    options = {key: value for context in contexts.values() for key, value in context.options.items()}
    return expand_contexts(model, contexts), options
