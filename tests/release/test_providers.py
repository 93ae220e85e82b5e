"""The provider ABI: providers that are built against the release's headers, and today's headers beside those."""

import ctypes
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import rocm_ep
from tests.release.released import CPU, RELEASE, assert_matches_cpu, feeds, python

HEADERS = ("rocm_ep_provider.h", "rocm_ep_dnn.h")
# These are only passed by pointer, one at a time, so they may gain members at the end.
GROWABLE = {"RocmEpHost", "RocmEpProviderApi", "RocmEpProviderInfo", "RocmEpRun", "RocmEpDnnApi"}
PROVIDER_EXPORTS = {"rocm_ep_get_provider_api", "rocm_ep_get_dnn_api"}
EXPORTS = {
    "librocm_ep_rocm.so": PROVIDER_EXPORTS,
    "librocm_ep_cuda.so": PROVIDER_EXPORTS,
    "librocm_ep_onnxruntime.so": {
        "CreateEpFactories",
        "ReleaseEpFactory",
        "RegisterCustomOps",
        "rocm_ep_attach_compiler",
        "rocm_ep_count_launches",
    },
}

# In a process of its own, because a registration cannot be undone.
RUN = """
    import json, sys, numpy, rocm_ep
    library, model, inputs = sys.argv[1:]
    rocm_ep.register_provider_library("Released", library)
    session = rocm_ep.InferenceSession(model, providers=["Released"], enable_fallback=0)
    outputs = [session.run(None, {"x": numpy.float32(x)})[0].tolist() for x in json.loads(inputs)]
    print(json.dumps([[(item.provider, item.reason) for item in session.get_placement()], outputs]))
"""


def library_path(name):
    return Path(rocm_ep.get_library_path()).with_name(name)


def cc(*arguments):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    return subprocess.run([*compiler, "-std=c11", *arguments], capture_output=True, text=True)


def run_on(source, folder, model, inputs, *flags):
    """Builds a provider against the released header. Gives the placement, and the first output for each input."""
    library = folder / "provider.so"
    built = cc("-shared", "-fPIC", f"-I{RELEASE / 'include'}", RELEASE / source, *flags, "-o", library)
    assert built.returncode == 0, built.stderr
    placement, outputs = json.loads(python(RUN, library, model, json.dumps([x.tolist() for x in inputs])))
    return placement, [np.float32(y) for y in outputs]


def test_the_released_example_takes_declines_and_runs_nodes(tmp_path):
    text = "g (float[n, 32] x) => (float[n, 32] y) { a = LeakyRelu<alpha = 0.5>(x) b = Neg(a) y = LeakyRelu(b) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 19]> {text}'), tmp_path / "model.onnx")
    inputs = [feeds(rows)["x"] for rows in (1, 7)]
    placement, outputs = run_on("example_provider.c", tmp_path, tmp_path / "model.onnx", inputs)
    assert [provider for provider, _ in placement] == ["Released", CPU, "Released"]
    assert "it is not LeakyRelu" in placement[1][1]
    for x, y in zip(inputs, outputs, strict=True):
        np.testing.assert_allclose(y, np.where(x < 0, -0.5 * x, -0.01 * x), rtol=1e-6)


def test_a_released_provider_gets_plans_from_the_hosts_compiler(tmp_path):
    inputs, flags = [feeds(rows)["x"] for rows in (1, 7)], (f'-DROCM_LIBRARY="{library_path("librocm_ep_rocm.so")}"',)
    placement, outputs = run_on("planning_provider.c", tmp_path, RELEASE / "layer.onnx", inputs, *flags, "-ldl")
    assert placement == [["Released", None]] * 3
    for x, y in zip(inputs, outputs, strict=True):
        assert_matches_cpu([y], "layer.onnx", {"x": x})


def member_names(body):
    for declaration in body.split(";")[:-1]:
        if function := re.search(r"\(\*(\w+)\)", declaration):
            yield function[1]
        else:
            yield from re.findall(r"(\w+)(?:\[\w+\])?\s*(?:,|$)", declaration)


def comparison_with_the_release():
    """C that declares the released types under other names, and asserts that today's are the same."""
    text = "".join((RELEASE / "include" / name).read_text() for name in HEADERS)
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    lines, claims = [f"#include <{name}>" for name in HEADERS], ["ROCM_EP_MAX_RANK == 32"]

    def same_type(first, second):
        return f"__builtin_types_compatible_p(__typeof__({first}), __typeof__({second}))"

    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        lines.append(f"typedef struct {{{body}}} Old{name};")
        claims.append(f"sizeof({name}) {'>=' if name in GROWABLE else '=='} sizeof(Old{name})")
        for member in member_names(body):
            claims.append(f"offsetof({name}, {member}) == offsetof(Old{name}, {member})")
            claims.append(same_type(f"(({name}*)0)->{member}", f"((Old{name}*)0)->{member}"))
    for name, body in re.findall(r"typedef enum (\w+) \{(.*?)\}", text, re.DOTALL):
        lines.append(f"typedef enum {{{body.replace('ROCM_EP_', 'OLD_ROCM_EP_')}}} Old{name};")
        claims.append(f"sizeof({name}) == sizeof(Old{name})")
        claims += (f"(int){value} == (int)OLD_{value}" for value in re.findall(r"ROCM_EP_\w+", body))
    # C allows these to be repeated only with the same types.
    lines += re.findall(r"typedef (?:struct \w+ \w+|void \(\*\w+\)\(.*\));", text)
    for declaration, name in re.findall(r"(const \w+\* (rocm_ep_\w+)\(.*\));", text):
        lines.append(declaration.replace(name, f"old_{name}") + ";")
        claims.append(same_type(name, f"old_{name}"))
    lines += re.findall(r"#define ROCM_EP_DEFAULT_STREAM .*", text)  # a warning, if it differs
    return "\n".join([*lines, *(f'_Static_assert({claim}, "{claim}");' for claim in claims), ""])


def compare_headers(include, folder):
    (source := folder / "comparison.c").write_text(comparison_with_the_release())
    return cc("-fsyntax-only", "-Werror", f"-I{include}", source)


def test_the_headers_keep_their_layouts_values_and_signatures(tmp_path):
    compared = compare_headers(rocm_ep.get_include(), tmp_path)
    assert compared.returncode == 0, compared.stderr


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("size_t input_count;", "size_t input_count; size_t extra;", "offsetof(RocmEpRun, outputs)"),
        ("const char* value;", "const char* value; int extra;", "sizeof(RocmEpOption)"),
        ("ROCM_EP_INVALID_BLOB = 4", "ROCM_EP_INVALID_BLOB = 9", "ROCM_EP_INVALID_BLOB"),
        ("size_t done, size_t total", "size_t done, int total", "report_progress"),
        ("double start, double duration", "float start, float duration", "RocmEpReportLaunch"),
        ("(uint32_t host_abi_version)", "(void)", "rocm_ep_get_provider_api"),
        ("((RocmEpStream*)1)", "((RocmEpStream*)2)", "ROCM_EP_DEFAULT_STREAM"),
    ],
)
def test_the_comparison_finds_a_change(tmp_path, old, new, culprit):
    header = shutil.copytree(RELEASE / "include", tmp_path / "include") / HEADERS[0]
    header.write_text(header.read_text().replace(old, new))
    compared = compare_headers(header.parent, tmp_path)
    assert compared.returncode != 0
    assert culprit in compared.stderr


@pytest.mark.parametrize("name", EXPORTS)
def test_the_libraries_export_the_released_symbols(name):
    library = ctypes.CDLL(str(library_path(name)))
    assert {symbol for symbol in EXPORTS[name] if hasattr(library, symbol)} == EXPORTS[name]


@pytest.mark.parametrize("name", ["librocm_ep_rocm.so", "librocm_ep_cuda.so"])
@pytest.mark.parametrize(("function", "version"), [("rocm_ep_get_provider_api", 3), ("rocm_ep_get_dnn_api", 1)])
def test_the_libraries_have_tables_of_the_released_versions(name, function, version):
    get_table = ctypes.CDLL(str(library_path(name)))[function]
    get_table.restype = ctypes.POINTER(ctypes.c_uint32)
    assert get_table(version).contents.value == version
