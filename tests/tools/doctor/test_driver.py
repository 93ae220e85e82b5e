"""Against a stand-in for /sys and /dev."""

import errno
import os

import pytest

from rocm_ep._tools.doctor import driver


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "_ROOT", tmp_path)
    for name in (driver.OVERRIDE, *driver._VISIBILITY_VARIABLES):
        monkeypatch.delenv(name, raising=False)

    def add(*versions, files=("dev/kfd", "dev/dri/renderD128", "dev/dri/renderD129", "sys/module/amdgpu")):
        contents = dict.fromkeys(files, "")
        for node, version in enumerate((0, *versions)):
            text = f"simd_count {64 * bool(version)}\ngfx_target_version {version}\ndrm_render_minor {127 + node}\n"
            contents[f"sys/class/kfd/kfd/topology/nodes/{node}/properties"] = text
        for name, text in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return driver.find_cards()

    return add


def faults(findings):
    return {found.topic: (found.status, f"{found.text} {found.fix}") for found in findings if found.status != "ok"}


def test_a_sound_machine(machine):
    cards = machine(90010, 110001)
    assert [(card.arch, card.render_node) for card in cards] == [
        ("gfx90a", "/dev/dri/renderD128"),
        ("gfx1101", "/dev/dri/renderD129"),
    ]
    assert faults([*driver.check_driver(cards), *driver.check_variables(cards)]) == {}


@pytest.mark.parametrize(
    ("versions", "files", "topic", "fix"),
    [
        ((), (), "Driver", "modprobe amdgpu"),
        ((), ("sys/module/amdgpu", "dev/kfd"), "Driver", "newer kernel"),
        ((100300,), ("dev/dri/renderD128",), "/dev/kfd", "--device /dev/kfd"),
        ((100300,), ("dev/kfd",), "/dev/dri/renderD128", "--device /dev/dri"),
    ],
)
def test_what_is_missing_has_its_fix(machine, versions, files, topic, fix):
    ((found, (status, text)),) = faults(driver.check_driver(machine(*versions, files=files))).items()
    assert (found, status, fix in text) == (topic, "problem", True)


def test_wsl_needs_no_kfd(machine):
    assert faults(driver.check_driver(machine(files=["dev/dxg"]))) == {}


def test_wsl_without_its_device_is_not_sent_to_modprobe(machine, tmp_path):
    cards = machine(files=["proc/sys/kernel/osrelease"])
    (tmp_path / "proc/sys/kernel/osrelease").write_text("6.6.87.2-microsoft-standard-WSL2\n")
    assert "--device /dev/dxg" in faults(driver.check_driver(cards))["Driver"][1]


def test_a_forbidden_device_names_its_group(machine, monkeypatch, tmp_path):
    cards = machine(100300)

    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        _, text = faults(driver.check_driver(cards))["/dev/kfd"]
    assert f"usermod -aG {(tmp_path / 'dev/kfd').group()} $USER" in text


@pytest.mark.parametrize(
    ("name", "value", "status", "words"),
    [
        (driver.OVERRIDE, "10.3.1", None, ""),
        (driver.OVERRIDE, "10.3.0", "warning", "makes gfx1031 pass for gfx1030"),
        (driver.OVERRIDE, "11.0.0", "problem", "another generation"),
        (driver.OVERRIDE, "gfx1030", "problem", "not a version"),
        (driver.OVERRIDE, "", "problem", "not a version"),
        ("HIP_VISIBLE_DEVICES", "0", None, ""),
        ("ROCR_VISIBLE_DEVICES", "-1", "warning", "hide every card"),
    ],
)
def test_variables(machine, monkeypatch, name, value, status, words):
    monkeypatch.setenv(name, value)
    found, text = faults(driver.check_variables(machine(100301))).get(name, (None, ""))
    assert (found, words in text) == (status, True)
