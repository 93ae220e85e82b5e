"""A model's way through the compiler, with no device."""

from dataclasses import replace

from rocm_ep._base.targets import find_target
from rocm_ep._compiler.dump.files import stage_texts
from rocm_ep._compiler.options import default_options
from rocm_ep._compiler.pipeline import draft_plan
from rocm_ep._compiler.primitives.tensor import Output, Tensor
from rocm_ep._compiler.primitives.timeline import timeline
from rocm_ep._graph.load import load_model
from tests.support.small_models import encoded


def draft(model, target="gfx1100", *, complete=False, **options):
    found = find_target(target)
    chosen = replace(default_options(found.vendor), **options)
    return draft_plan(load_model(encoded(model)).graph, found, chosen, complete=complete)


def texts(model, target="gfx1100", **options):
    return stage_texts(draft(model, target, **options))


def kinds(dataflow):
    """The names of its primitives, maps apart, in order."""
    primitives = (event.primitive for event in timeline(dataflow.region) if isinstance(event, Tensor))
    distinct = dict.fromkeys(item.producer if isinstance(item, Output) else item for item in primitives)
    return [name for item in distinct if (name := type(item).__name__) not in ("Map", "Provided")]


def selected(model, target="gfx1100"):
    return kinds(draft(model, target).variants[0].selection.dataflow)


def scheduled(model):
    """The name of each group's primitive, in order."""
    return [type(group.primitive).__name__ for group in draft(model).variants[0].schedule.groups()]
