"""Plants faults in a copy of kernels/, which this process and those that it starts then compile."""

import shutil

from rocm_ep._base import paths
from rocm_ep._base.targets import find_target
from rocm_ep._compiler import compiler_version
from rocm_ep._runtime.registry import open_provider

_REDIRECT = "import pathlib, rocm_ep._base.paths as paths; paths.kernels_dir = lambda: pathlib.Path({!r})"

_DERIVED_ATOM = """
namespace rocm_ep {{
struct PlantedAtom : {atom} {{
  using Base = {atom};
  {members}
}};
}}
#define {atom} PlantedAtom
"""
SWAPPED_ROWS = "static ROCM_EP_INLINE int row(int lane, int i) { return Base::row(lane, i) ^ 1; }"
OFF_BY_ONE = """static ROCM_EP_INLINE void multiply(Sums& sums, const Left& a, const Right& b) {
    Base::multiply(sums, a, b);
    sums.at[0] &= ~1;
  }"""
TRAPS = "static ROCM_EP_INLINE int row(int lane, int i) { __trap(); return 0; }"
DOES_NOT_COMPILE = "static ROCM_EP_INLINE int row(int lane, int i) { return __builtin_of_a_later_compiler(); }"


class FaultyKernels:
    def __init__(self, device, folder, monkeypatch):
        compiler_version()  # computed once, and later tests need it to be that of the real kernels
        self.target = find_target(open_provider(device.provider).target)
        self.root = shutil.copytree(paths.kernels_dir(), folder / "kernels")
        (folder / "site").mkdir()
        (folder / "site" / "sitecustomize.py").write_text(_REDIRECT.format(str(self.root)))
        monkeypatch.setenv("PYTHONPATH", str(folder / "site"), prepend=":")
        monkeypatch.setattr(paths, "kernels_dir", lambda: self.root)

    def change_half_atom(self, members):
        """`members` replace those of the target's float16 atom."""
        self.append(
            f"arch/{self.target.header}", _DERIVED_ATOM.format(atom=self.target.half_atom.name, members=members)
        )

    def change_byte_atom(self, members):
        self.append(
            f"arch/{self.target.header}", _DERIVED_ATOM.format(atom=self.target.byte_atom.name, members=members)
        )

    def append(self, header, text):
        with (self.root / header).open("a") as file:
            file.write(text)

    def replace(self, header, old, new):
        path = self.root / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
