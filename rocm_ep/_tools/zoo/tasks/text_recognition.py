"""Reads a line of text, by greedy CTC decoding."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import onnx

from rocm_ep._graph.model import Array
from rocm_ep._tools.zoo.catalogue import MODEL_FILE
from rocm_ep._tools.zoo.images import draw_text, to_tensor
from rocm_ep._tools.zoo.sample import Sample


def make_sample(folder: Path, text: Sequence[str], shape: Sequence[int]) -> Sample:
    batch, height, width = shape
    drawn = list(itertools.islice(itertools.cycle(text), batch))

    def describe(outputs: Sequence[Array]) -> list[str]:
        alphabet = _read_alphabet(folder / MODEL_FILE)
        lines = []
        for line, steps in zip(drawn, outputs[0].argmax(axis=-1), strict=True):
            read = "".join(alphabet[index] for index, _ in itertools.groupby(steps))
            lines += [f"drawn: {line}", f"read: {read}"]
        return lines

    return Sample({"x": to_tensor([draw_text([line], height, width) for line in drawn])}, describe)


def _read_alphabet(model: Path) -> list[str]:
    """CTC's blank, the characters that the model's metadata lists, and the space."""
    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    return ["", *metadata["character"].splitlines(), " "]
