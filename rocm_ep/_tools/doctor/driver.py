"""What Linux says of AMD's driver and cards, which it does even where the HIP runtime does not start."""

import contextlib
import grp
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_ep._tools.doctor.findings import Diagnosis, ok, problem, warning

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"

_ROOT = Path("/")
_CONTAINER_FIX = "In a container, pass `--device /dev/kfd --device /dev/dri`."
_VISIBILITY_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


@dataclass(frozen=True)
class Card:
    arch: str  # its true one, whatever the override says
    render_node: str


def find_cards() -> list[Card]:
    cards = []
    for path in sorted(_ROOT.glob("sys/class/kfd/kfd/topology/nodes/*/properties")):
        with contextlib.suppress(OSError):  # as for a card that this container was not given
            properties = {key: int(value) for key, value in re.findall(r"(\w+) ([0-9]+)", path.read_text())}
            if version := properties.get("gfx_target_version"):  # a CPU's is 0
                arch = _name_architecture(version // 10000, version // 100 % 100, version % 100)
                cards.append(Card(arch, f"/dev/dri/renderD{properties.get('drm_render_minor')}"))
    return cards


def is_wsl() -> bool:
    return _path("/dev/dxg").exists() and not _path("/dev/kfd").exists()


def check_driver(cards: Sequence[Card]) -> Iterator[Diagnosis]:
    if is_wsl():
        yield ok("Driver", "WSL, where Windows' driver serves the card through /dev/dxg")
        yield _check_access("/dev/dxg")
        return
    if not cards and "microsoft" in _read_kernel_release():
        fix = "Use WSL 2, with AMD's Windows driver. In a container, pass `--device /dev/dxg`."
        yield problem("Driver", "this is WSL, and it has no /dev/dxg", fix)
        return
    if cards:
        yield ok("Driver", f"amdgpu, with {', '.join(card.arch for card in cards)}")
    elif _path("/sys/module/amdgpu").exists():
        fix = f"See `sudo dmesg | grep -i -e kfd -e amdgpu`: a new card needs a newer kernel. {_CONTAINER_FIX}"
        yield problem("Driver", "amdgpu is loaded, and lists no card that can compute", fix)
    else:
        fix = "With an AMD card, run `sudo modprobe amdgpu`. To try rocm-ep with none, set ROCM_EP_EMULATE=gfx942."
        yield problem("Driver", "amdgpu is not loaded", fix)
        return
    yield from map(_check_access, ["/dev/kfd", *(card.render_node for card in cards)])


def check_variables(cards: Sequence[Card]) -> Iterator[Diagnosis]:
    for name in _VISIBILITY_VARIABLES:
        if (value := os.environ.get(name)) is not None:
            hides_all = value.strip() in ("", "-1")
            yield warning(name, f"{value!r} may hide every card", "Unset it.") if hides_all else ok(name, value)
    value = os.environ.get(OVERRIDE)
    yield ok(OVERRIDE, "not set") if value is None else _check_override(value, cards)


def _check_override(value: str, cards: Sequence[Card]) -> Diagnosis:
    parts = re.fullmatch(r"\s*([0-9]{1,2})\.([0-9]{1,3})\.([0-9]{1,3})", value)
    if parts is None:
        return problem(
            OVERRIDE, f"{value!r} is not a version, and the runtime refuses it", "Unset it, or write it as 10.3.0."
        )
    arch = _name_architecture(*map(int, parts.groups()))
    own = "Unset it: rocm-ep compiles its kernels for the card itself."
    if strangers := [card.arch for card in cards if card.arch[:-2] != arch[:-2]]:
        return problem(OVERRIDE, f"{value} runs code for {arch} on {strangers[0]}, which is another generation", own)
    if others := [card.arch for card in cards if card.arch != arch]:
        fix = f"{own} Keep it if another library needs it, or if your ROCm does not know {others[0]}."
        return warning(OVERRIDE, f"{value} makes {others[0]} pass for {arch}", fix)
    return ok(OVERRIDE, f"{value}, which is {arch}")


def _check_access(node: str) -> Diagnosis:
    try:
        group = _path(node).stat().st_gid
    except OSError:
        return problem(node, "it does not exist", _CONTAINER_FIX)
    try:
        os.close(os.open(_path(node), os.O_RDWR))
    except PermissionError as error:
        fix = f"Run `sudo usermod -aG {_name_group(group)} $USER`, and log in again. "
        fix += f"In a container, pass `--group-add {group}`."
        return problem(node, f"it cannot be opened ({error.strerror})", fix)
    except OSError as error:
        return problem(node, f"it cannot be opened ({error.strerror})", "See `sudo dmesg` for the driver's reason.")
    return ok(node, "it can be opened")


def _read_kernel_release() -> str:
    try:
        return _path("/proc/sys/kernel/osrelease").read_text().lower()
    except OSError:
        return ""


def _name_architecture(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def _name_group(number: int) -> str:
    try:
        return grp.getgrgid(number).gr_name
    except KeyError:
        return str(number)


def _path(absolute: str) -> Path:
    return _ROOT / absolute.removeprefix("/")
