"""Describes the public interface as JSON, and finds where it no longer holds what a release's did."""

import dataclasses
import inspect
import re

import rocm_ep
from tests.release.released import RELEASE, ROCM, command

_PROTOCOLS = ("__init__", "__dlpack__", "__dlpack_device__", "__cuda_array_interface__", "__array__")


def describe_python():
    """Classes that have no public name go by the call that gives them."""
    described = {}
    for module in (rocm_ep, rocm_ep.backend):
        for name in module.__all__:
            described |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    session = rocm_ep.InferenceSession(RELEASE / "layer.onnx", providers=["CPUExecutionProvider"])
    results = {
        "get_placement()[0]": session.get_placement()[0],
        "get_inputs()[0]": session.get_inputs()[0],
        "get_modelmeta()": session.get_modelmeta(),
        "backend.prepare()": rocm_ep.backend.prepare(RELEASE / "layer.onnx", "CPU"),
    }
    for call, result in results.items():
        described |= _describe(call, type(result))
        del described[f"{call}.__init__"]
    return described | {f"get_stats()[{key}]": {"kind": "key"} for key in session.get_stats()}


def _describe(name, value):
    if inspect.ismodule(value):
        return {name: {"kind": "module"}}
    if not inspect.isclass(value):
        return {name: {"kind": "function", "parameters": _parameters(value)}}
    described = {name: {"kind": "class"}}
    for base in value.__mro__[:-1]:
        if base.__module__ == "builtins" and issubclass(base, BaseException):
            described[f"{name}({base.__name__})"] = {"kind": "base"}
        elif base.__module__.startswith("onnxruntime"):  # whose members are onnxruntime's to keep
            described[f"{name}(onnxruntime.{base.__name__})"] = {"kind": "base"}
    if dataclasses.is_dataclass(value):
        for position, field in enumerate(dataclasses.fields(value)):
            described[f"{name}.{field.name}"] = {"kind": "field", "position": position}
    for base in reversed([base for base in value.__mro__ if base.__module__.partition(".")[0] == "rocm_ep"]):
        for member, found in vars(base).items():
            if member.startswith("_") and member not in _PROTOCOLS:
                continue
            if isinstance(found, property):
                described[f"{name}.{member}"] = {"kind": "property"}
            elif inspect.isroutine(found):
                parameters = _parameters(getattr(value, member))
                described[f"{name}.{member}"] = {"kind": type(found).__name__, "parameters": parameters}
    return described


def _parameters(function):
    """Each as its name, its kind and, if it has one, its default."""
    return [
        [item.name, item.kind.name, *([] if item.default is item.empty else [repr(item.default)])]
        for item in inspect.signature(function).parameters.values()
    ]


def describe_commands():
    """From --help. An argument goes by its position."""
    described = {}
    for name, _ in _entries(command("--help"), "Commands"):
        text, described[name] = command(name, "--help"), {"kind": "command"}
        for position, (_, meaning) in enumerate(_entries(text, "Arguments")):
            described[f"{name} #{position}"] = {"kind": "argument", "required": "required]" in meaning}
        for usage, meaning in _entries(text, "Options"):
            default = re.search(r"\[default: ([^;\]]+)", meaning)
            for flag in re.findall(r"(?<!\S)--?[a-z][\w-]*", usage):
                described[f"{name} {flag}"] = {
                    "kind": "switch" if usage.split()[-1].startswith("-") else "option",
                    "required": "required]" in meaning,
                } | ({"default": default[1]} if default else {})
    return described


def _entries(text, heading):
    """The first column of a section of --help, and the rest."""
    section = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    for entry in re.split(r"^  (?=\S)", section, flags=re.MULTILINE)[1:]:
        usage, _, meaning = entry.partition("  ")
        yield usage.strip(), " ".join(meaning.split())


def describe_provider_options():
    options = rocm_ep.InferenceSession(RELEASE / "layer.onnx", providers=[ROCM]).get_provider_options()[ROCM]
    return {key: {"default": value} for key, value in options.items()}


def find_breaks(released, current):
    """A line for each thing that has gone or changed. Additions are allowed, unless a caller must supply them."""
    breaks = [f"{name} is gone" for name in released if name not in current]
    for name, now in current.items():
        if name not in released:
            if now.get("required") and name.split()[0] in released:
                breaks.append(f"{name} is new, and required")
            continue
        for key, old in released[name].items():
            if not (_accepts(old, now.get(key, [])) if key == "parameters" else old == now.get(key)):
                breaks.append(f"{name} had {key} {old}, and has {now.get(key)}")
    return breaks


def _accepts(released, current):
    """Whether the released parameters remain, and any new one is optional and comes after them."""
    old, new = ([item for item in items if item[1] != "VAR_KEYWORD"] for items in (released, current))
    keeps_keywords = len(current) - len(new) >= len(released) - len(old)
    are_optional = all(len(item) == 3 or item[1] == "VAR_POSITIONAL" for item in new[len(old) :])
    return new[: len(old)] == old and keeps_keywords and are_optional
