import pkgutil

from rocm_ep._base.targets import find_target
from rocm_ep._compiler import generate_kernels
from rocm_ep._compiler.codegen import skeletons
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._graph.load import load_model
from rocm_ep._tools.doctor.families import FAMILIES


def test_the_doctor_runs_every_skeleton():
    """A new skeleton needs a model in FAMILIES that reaches it."""
    graphs = (load_model(family.build()[0]).typed for family in FAMILIES)
    kernels = (
        kernel for graph in graphs for kernel in generate_kernels(graph, find_target("gfx1100"), CompileOptions())
    )
    reached = {header.removesuffix(".cuh") for kernel in kernels for header in kernel.includes}
    names = {module.name for module in pkgutil.iter_modules(skeletons.__path__)}
    assert names - reached <= {"custom", "library_convolution"}  # which call code that is not ours
