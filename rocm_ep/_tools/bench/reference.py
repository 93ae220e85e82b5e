"""What a case's outputs should be, by ONNX Runtime's CPU provider, and how much work they take."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rocm_ep._tools.bench.case import DECODE, BenchCase, Feeds, Outputs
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
        feeds = _from_the_start(session, case.feeds[1:2]) if case.batch == DECODE else case.feeds[0]
        first = session.run(None, feeds)
        work = count_work(case.model, Path(session.end_profiling()), [*feeds.values(), *first])
    if case.batch == DECODE:
        # All tokens in one pass give the last step's logits, with no cache to go wrong.
        first, last = (session.run(["logits"], _from_the_start(session, case.feeds[:end])) for end in (1, None))
        return ExpectedOutputs(first, last, work)
    return (
        ExpectedOutputs(first, first, work)
        if case.repeats
        else ExpectedOutputs(first, session.run(None, case.feeds[-1]), None)
    )


def _from_the_start(session: Any, steps: Sequence[Feeds]) -> Feeds:
    tokens = np.concatenate([step["input_ids"] for step in steps], axis=1)
    return token_feeds(tokens, 0) | empty_cache(session, len(tokens))
