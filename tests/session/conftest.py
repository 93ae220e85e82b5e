import pytest

from rocm_ep import _compiler


@pytest.fixture
def compiles(monkeypatch):
    """The graph of each call to the compiler that gave a plan."""
    graphs, compile_partition = [], _compiler.compile_partition

    def record(graph, *arguments, **keywords):
        compiled = compile_partition(graph, *arguments, **keywords)
        graphs.append(graph)
        return compiled

    monkeypatch.setattr(_compiler, "compile_partition", record)
    return graphs
