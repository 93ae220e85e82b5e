"""RNN, GRU and LSTM, with the attributes that ONNX's own cases leave out."""

import numpy as np
import pytest

import rocm_ep
from tests.support.operators import Builder, gpu_session, in_float32, noise, onnx_reference

pytestmark = pytest.mark.host_code
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES, HIDDEN = 5, 6
full = pytest.mark.full


def recurrent(model, op_type, x, lengths=None, *extra, dtype=np.float32, **attributes):
    directions, rows = 1 + (attributes.get("direction") == "bidirectional"), GATES[op_type] * HIDDEN
    shapes = (directions, rows, FEATURES), (directions, rows, HIDDEN), (directions, 2 * rows)
    weights = ((noise(*shape) / 3).astype(dtype) for shape in shapes)
    count = 3 if op_type == "LSTM" else 2
    return model.node(op_type, x, *weights, lengths, *extra, outputs=count, hidden_size=HIDDEN, **attributes)


def batch(steps, lengths, directions, dtype=np.float32):
    states = (noise(directions, len(lengths), HIDDEN, dtype=dtype, seed=seed) for seed in (1, 2))
    return [noise(steps, len(lengths), FEATURES, dtype=dtype), np.array(lengths, np.int32), *states]


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("LSTM", {"direction": "bidirectional", "clip": 0.75}),
        ("GRU", {"direction": "bidirectional", "linear_before_reset": 1}),
        pytest.param("LSTM", {"direction": "reverse", "input_forget": 1}, marks=full),
        pytest.param("GRU", {"direction": "reverse", "clip": 0.5}, marks=full),
        pytest.param("RNN", {"direction": "bidirectional", "activations": ["Relu", "Tanh"], "clip": 0.9}, marks=full),
        pytest.param(
            "LSTM",
            {
                "direction": "bidirectional",
                "activations": ["HardSigmoid", "LeakyRelu", "Softsign", "Sigmoid", "ScaledTanh", "Elu"],
                "activation_alpha": [0.3, 0.1, 0.9, 0.7],
                "activation_beta": [0.4, 1.2],
            },
            marks=full,
        ),
    ],
)
def test_sequences_of_unequal_length(device, op_type, attributes):
    model, directions = Builder(), 1 + (attributes["direction"] == "bidirectional")
    x, lengths, h, c = map(model.input, batch(5, [5, 2, 1], directions), ([0, 1], [0], [1], [1]))
    extra = (h, c, noise(directions, 3 * HIDDEN)) if op_type == "LSTM" else (h,)
    outputs = recurrent(model, op_type, x, lengths, *extra, **attributes)
    model.check(device, *outputs, also=[batch(1, [1], directions), batch(7, [3, 0, 6, 4], directions)])


@pytest.mark.parametrize("op_type", [pytest.param("LSTM", marks=full), "GRU"])
def test_float16(device, op_type):
    model = Builder()
    x = model.input(noise(12, 2, FEATURES, dtype=np.float16))
    model.check(device, *recurrent(model, op_type, x, dtype=np.float16, direction="reverse"), reference=in_float32)


@full
def test_float64_with_the_batch_first(device):
    model = Builder()
    x = model.input(noise(3, 4, FEATURES, dtype=np.float64))
    model.check(device, *recurrent(model, "GRU", x, dtype=np.float64, layout=1), reference=onnx_reference)


@full
def test_a_length_past_the_end_is_an_error(device):
    model = Builder(7)
    x, lengths = map(model.input, batch(3, [2, 4], 1)[:2])
    session = gpu_session(model.proto(*recurrent(model, "RNN", x, lengths)), device)
    with pytest.raises(rocm_ep.Error, match="sequence length is out of range"):
        session.run(None, model.feeds)


def test_a_negative_clip_is_none_and_no_steps_leave_no_state(device):
    model = Builder()
    steps, _, *states = batch(2, [2, 2], 1)
    x, (hidden, memory) = model.input(steps, free=[0]), map(model.input, states)
    outputs = *recurrent(model, "RNN", x, None, hidden, clip=-1.0), *recurrent(model, "LSTM", x, None, hidden, memory)
    model.check(device, *outputs[:-1], also=[[steps[:0], *states]])  # the CPU provider leaves the last Y_c unset


@pytest.mark.parametrize(
    ("op_type", "gates", "attributes"),
    [("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1}), pytest.param("GRU", 3, {}, marks=full)],
)
def test_a_small_batch_takes_one_launch_for_all_its_steps(device, op_type, gates, attributes):
    model, units = Builder(), 150
    x, lengths = model.input(noise(40, 2, 8), free=[0, 1]), model.input(np.array([40, 17], np.int32), free=True)
    weights = noise(2, gates * units, 8), noise(2, gates * units, units) / 12, noise(2, 2 * gates * units)
    outputs = model.node(
        op_type, x, *weights, lengths, outputs=gates - 1, hidden_size=units, direction="bidirectional", **attributes
    )
    large_batch = [noise(3, 40, 8), np.arange(40, dtype=np.int32) % 3 + 1]
    session = model.check(device, *outputs, also=[large_batch], use_tf32=0)
    first = session.run(None, model.feeds)
    assert session.get_stats()["launches"] < 10
    assert [y.tobytes() for y in session.run(None, model.feeds)] == [y.tobytes() for y in first]
