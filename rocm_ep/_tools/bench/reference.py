"""What a case's outputs should be, by ONNX Runtime's CPU provider, and how much work they take."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._graph.model import Array
from rocm_ep._tools.bench.case import PROMPT_CHUNK, BenchCase, Outputs
from rocm_ep._tools.bench.contenders import CPU
from rocm_ep._tools.bench.roofline import Work, count_work
from rocm_ep._tools.zoo.generation import empty_cache, token_feeds

_FATAL_ONLY = 4


@dataclass(frozen=True)
class ExpectedOutputs:
    first: Outputs
    last: Outputs
    work: Work | None  # of one run, unless the shapes change


def compute_reference(case: BenchCase) -> ExpectedOutputs:
    import onnxruntime

    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    options = onnxruntime.SessionOptions()
    # The profile must show the model's own operators, with the shapes of their weights.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other processes need the cores
    with tempfile.TemporaryDirectory() as scratch:
        options.enable_profiling, options.profile_file_prefix = True, str(Path(scratch, "profile"))
        session = onnxruntime.InferenceSession(str(case.model), options, providers=[CPU])
        if case.generates:
            return _generation_reference(session, case)
        first = session.run(None, case.feeds[0])
        work = count_work(case.model, Path(session.end_profiling()), [*case.feeds[0].values(), *first])
    return (
        ExpectedOutputs(first, first, work)
        if case.repeats
        else ExpectedOutputs(first, session.run(None, case.feeds[-1]), None)
    )


def _generation_reference(session: Any, case: BenchCase) -> ExpectedOutputs:
    """The tokens go through together and every cache is a new array, so little can go wrong as in a timed run."""
    prompt, *tokens = (feeds["input_ids"] for feeds in case.feeds)
    cache, names = empty_cache(session, 1), {item.name for item in session.get_inputs()}

    def run(ids: Array, *, keeps_cache: bool = True) -> tuple[Array, list[Array]]:
        """The logits, and all that was read or written, apart from the cache's copy."""
        feeds = case.feeds[0] | token_feeds(ids, next(iter(cache.values())).shape[2]) | cache
        logits, *presents = session.run(None, {name: feeds[name] for name in names})
        if keeps_cache:
            cache.update(zip(list(cache), presents, strict=True))
        return logits[:, -1:], [*(feeds[name] for name in names), logits]

    # The work is that of the profile's only run: a timed prompt, or a token with the bytes of the middle one.
    first, moved = run(tokens[0], keeps_cache=False) if tokens else run(prompt)
    profile = Path(session.end_profiling())
    last = first
    if tokens:
        for start in range(0, prompt.shape[1], PROMPT_CHUNK):
            first, _ = run(prompt[:, start : start + PROMPT_CHUNK])
        middle = len(tokens) // 2
        run(np.concatenate(tokens[:middle], axis=1))
        _, moved = run(tokens[middle])
        last, _ = run(np.concatenate(tokens[middle + 1 :], axis=1))
    return ExpectedOutputs([first], [last], count_work(case.model, profile, moved))
