"""The runtime's declarations against AMD's own, as hip-python has them."""

import json
import os
import re
import subprocess
import sys

from hip import hip

from rocm_ep._base import paths

ASK = """
import json, sys
from hip import hip
status, device = hip.hipGetDeviceProperties(1)
assert status == 0, status
print(json.dumps({name: getattr(device, name) for name in sys.argv[1:]}, default=bytes.decode))
"""


def test_every_constant_has_amds_value():
    header = (paths.emulator_dir() / "runtime" / "hip_types.h").read_text()
    ours = {name: int(value) for name, value in re.findall(r"(?im)^  (?:X\()?(hip\w+)(?: =|,) (\d+),", header)}
    enums = ("hipError_t", "hipMemcpyKind", "hipMemoryType", "hipDeviceAttribute_t", "hipPointer_attribute")
    theirs = {name: int(value) for enum in enums for name, value in getattr(hip, enum).__members__.items()}
    assert len(ours) > 40
    assert ours == {name: theirs[name] for name in ours}


def test_hip_python_reads_the_devices_properties(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "libamdhip64.so").symlink_to(paths.library_dir() / "librocm_ep_emulator.so")
    variables = {"ROCM_PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "lib"), "ROCM_EP_EMULATE": "gfx1201"}
    expected = {
        "name": "Emulated gfx1201",
        "gcnArchName": "gfx1201",
        "warpSize": 32,
        "multiProcessorCount": 4,
        "maxThreadsPerBlock": 1024,
        "sharedMemPerBlock": 65536,
        "sharedMemPerBlockOptin": 65536,
        "major": 12,
        "pciBusID": 1,
    }
    answer = subprocess.check_output([sys.executable, "-c", ASK, *expected], env=os.environ | variables)
    assert json.loads(answer) == expected
