"""The zoo's models, as test parameters."""

import pytest

from rocm_ep._tools.zoo.catalogue import find_model, model_names

_MODELS = [find_model(name) for name in model_names()]
_SLOW_SECONDS = 3600

THOROUGH = [model.name for model in _MODELS if model.tests == "thorough"]


def by_speed(*kinds):
    """The models whose `tests` is among `kinds`. The slow ones are marked `full`, and the rest `ci`."""
    slow = [pytest.mark.full, pytest.mark.timeout(_SLOW_SECONDS)]
    return [
        pytest.param(model.name, marks=slow if model.tests == "slow" else pytest.mark.ci)
        for model in _MODELS
        if model.tests in kinds
    ]
