"""The keys of plans and capabilities cover all that shapes them."""

import ast
import shutil
import subprocess
import sys
from dataclasses import fields, replace

import pytest

from rocm_ep._base import cache, identity, paths
from rocm_ep._base.targets import find_target
from rocm_ep._compiler import cached, compile_partition, compiler_version, get_capability
from rocm_ep._compiler.options import CompileOptions
from rocm_ep._compiler.tuning_file import Record
from rocm_ep._graph.custom_operators import REGISTERED, CustomOperator
from rocm_ep._graph.load import load_model
from tests.support.small_models import WHOLE, encoded

PACKAGES = ("ml_dtypes", "numpy", "onnx", "onnxruntime")
TARGET = find_target("emulated-gfx942")


class LookedUpError(Exception):
    pass


@pytest.fixture
def keys(monkeypatch):
    """Gives the keys that a graph's capability and its plan are looked up by."""
    graph = load_model(encoded(WHOLE)).graph

    def stop(kind, key):
        raise LookedUpError(key)

    def key_of(function, *arguments):
        with pytest.raises(LookedUpError) as caught:
            function(*arguments)
        return caught.value.args[0]

    def both(graph=graph, target=TARGET, **options):
        return key_of(get_capability, graph), key_of(compile_partition, graph, target, CompileOptions(**options))

    both.graph = graph
    monkeypatch.setattr(cache, "read_entry", stop)
    yield both
    compiler_version.cache_clear()
    identity.dependency_versions.cache_clear()


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the source, which the keys then take for the real one."""
    ignored = shutil.ignore_patterns("__pycache__", "_data")
    monkeypatch.setattr(identity, "PACKAGE", shutil.copytree(identity.PACKAGE, tmp_path / "rocm_ep", ignore=ignored))
    kernels = shutil.copytree(paths.kernels_dir(), tmp_path / "kernels")
    monkeypatch.setattr(paths, "kernels_dir", lambda: kernels)
    return tmp_path


def both_differ(before, after):
    return all(old != new for old, new in zip(before, after, strict=True))


def imports_of(*layers):
    for path in (path for layer in layers for path in (identity.PACKAGE / layer).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_every_layer_that_the_compiler_imports_counts_and_so_do_the_kernels(keys, checkout):
    layers = {name[1] for name in imports_of("_compiler") if name[0] == "rocm_ep"}
    assert layers >= {"_base", "_compiler", "_graph", "_plan", "_toolchain"}
    files = [max((checkout / "rocm_ep" / layer).rglob("*.py")) for layer in layers]
    for file in (*files, max((checkout / "kernels/arch").glob("*.cuh"))):
        before = keys()
        file.write_text(file.read_text() + "\n")
        compiler_version.cache_clear()
        assert both_differ(before, keys()), file


def test_a_files_folder_counts_and_the_checkouts_does_not(checkout, keys):
    before = keys()
    compiler_version.cache_clear()
    assert keys() == before
    last = max((checkout / "rocm_ep/_compiler").rglob("*.py"))
    (last.parent / "zz").mkdir()
    last.rename(last.parent / "zz" / last.name)
    compiler_version.cache_clear()
    assert both_differ(before, keys())


def test_no_package_is_left_out():
    imported = {name[0] for name in imports_of("_compiler", "_graph", "_plan")}
    # Protobuf only parses, and the graph's digest covers the result.
    assert imported - sys.stdlib_module_names - {"rocm_ep", "google"} == set(PACKAGES)


def test_the_compiler_reads_no_environment_variable():
    """One that changed a plan would have to be in its key."""
    for layer in ("_compiler", "_graph", "_plan"):
        for path in (identity.PACKAGE / layer).rglob("*.py"):
            names = {getattr(node, "attr", None) for node in ast.walk(ast.parse(path.read_text()))}
            assert not names & {"environ", "getenv"} or "dump" in str(path.relative_to(identity.PACKAGE)), path


@pytest.mark.parametrize("package", PACKAGES)
def test_a_packages_version_counts_but_does_not_outdate_compiled_models(keys, tmp_path, monkeypatch, package):
    (tmp_path / package).mkdir()
    (tmp_path / package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    versions, seen = set(), []
    for metadata in (f"{package}-1.0.dist-info", f"{package}-1.1.dist-info", f"{package}_gpu-1.1.dist-info", "none"):
        (tmp_path / metadata).mkdir()
        with monkeypatch.context() as patch:
            patch.delitem(sys.modules, package, raising=False)
            identity.dependency_versions.cache_clear()
            identity.dependency_versions()
        compiler_version.cache_clear()
        versions.add(compiler_version())
        seen += keys()
        (tmp_path / metadata).rmdir()
    assert (len(set(seen)), len(versions)) == (8, 1)


def test_pythons_version_counts(keys, monkeypatch):
    before = keys()
    monkeypatch.setattr(sys, "version", "another")
    identity.dependency_versions.cache_clear()
    assert both_differ(before, keys())


def test_the_graph_counts_and_a_custom_operator_registered_after_its_digest(keys, monkeypatch):
    before, node = keys(), keys.graph.nodes[0]
    assert both_differ(before, keys(replace(keys.graph, digest="another")))
    operator = CustomOperator("com.example", "Unused", "source", "a.cu", "kernel", (), (), {}, (), "1", 64, 0)
    monkeypatch.setitem(REGISTERED, (operator.domain, operator.name), operator)
    assert keys() == before
    for source in ("first", "second"):
        monkeypatch.setitem(REGISTERED, (node.domain, node.op_type), replace(operator, source=source))
        assert both_differ(before, before := keys())


def test_each_option_the_target_the_toolchain_and_the_tunings_count_for_a_plan(keys, monkeypatch):
    seen = [keys(), *(keys(**{option.name: not option.default}) for option in fields(CompileOptions))]
    seen += (keys(target=find_target("emulated-gfx1100")), keys(target=replace(TARGET, half_atom=None)))
    for parts in (("a", 1, "t", 1), ("b", 1, "t", 1), ("a", 2, "t", 1), ("a", 1, "u", 1), ("a", 1, "t", 2)):
        monkeypatch.setattr(cached, "read_records", lambda _, parts=parts: (Record(*parts, 1.0, 2.0),))
        seen.append(keys())
    monkeypatch.setattr(cached, "toolchain_identity", lambda _: "another")
    seen.append(keys())
    assert [len(set(found)) for found in zip(*seen, strict=True)] == [1, len(seen)]


def test_making_a_key_imports_nothing_slow():
    code = """if True:
        import sys
        from rocm_ep._compiler.version import Graph, lowering_key
        lowering_key(Graph((), (), (), {}, {}))
        print(*{"ml_dtypes", "onnx", "onnxruntime", "importlib.metadata"} & set(sys.modules))"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
