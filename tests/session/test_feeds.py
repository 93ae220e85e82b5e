import numpy as np
import onnxruntime
import pytest

import rocm_ep
from rocm_ep._base.errors import InputError
from tests.support.small_models import WHOLE, assert_same, feeds, no_fallback, on_cpu, on_device, reference

X, B = feeds().values()


@pytest.fixture
def sessions(device):
    """Each has run once, and so takes its shortest way."""
    opened = on_cpu(WHOLE), on_device(WHOLE, device, no_fallback())
    for session in opened:
        session.run(None, feeds())
    return opened


def test_bad_runs(sessions):
    for names, inputs, message in [
        (None, {"x": X}, r"\['b'\] are missing"),
        (None, {"x": X, "c": B}, "no input 'c'"),
        (None, {"x": X, "b": B, "c": B}, "no input 'c'"),
        (None, [X, B], "must be a dict"),
        (None, {"x": X.astype(np.float64), "b": B}, "'x' must be float32, and was given float64"),
        (None, {"x": X.view(np.int32), "b": B}, "'x' must be float32, and was given int32"),
        (None, {"x": X[0], "b": B}, "'x' has the wrong rank"),
        (None, {"x": X, "b": B[:1]}, r"'b' has the wrong size: its shape must be \[3\], and it was given \[1\]"),
        (None, {"x": X, "b": None}, "not NoneType"),
        (None, {"x": X, "b": ["a", "b", "c"]}, "is not a tensor.float"),
        (None, {"x": [[1, 2, 3], [1]], "b": B}, "is not a tensor.float"),
        (["total"], {"x": X, "b": B}, "no output 'total'"),
        ("y", {"x": X, "b": B}, "must be a list"),
    ]:
        for session in sessions:
            with pytest.raises(InputError, match=message):
                session.run(names, inputs)
    for session in sessions:
        assert_same(session.run(None, feeds()), reference(WHOLE).run(None, feeds()))


def test_every_form_of_a_tensor(sessions):
    forms = [
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
        np.frombuffer(X.tobytes(), np.float32).reshape(X.shape),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape),
        X.astype(">f4"),
        X.view(np.recarray),
        X.tolist(),
        rocm_ep.OrtValue.ortvalue_from_numpy(X),
        onnxruntime.OrtValue.ortvalue_from_numpy(X),
    ]
    for session in sessions:
        for form in forms:
            assert_same(session.run(None, {"b": B, "x": form}), [np.maximum(X + B, 0)])
        assert session.run(None, feeds(0))[0].shape == (0, 3)


def test_an_unused_input_is_still_checked(device):
    session = on_device("g (int64[1] unused, float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }", device, no_fallback())
    for _ in range(2):
        assert_same(session.run(None, {"unused": np.int64([1]), "x": X}), [np.maximum(X, 0)])
    with pytest.raises(InputError, match="'unused' must be int64"):
        session.run(None, {"unused": B, "x": X})


def test_a_declared_scalar_takes_any_shape_as_in_onnxruntime(device):
    session = on_device("g (float x) => (float y) { y = Relu(x) }", device, no_fallback())
    for x in (np.float32(2), X, np.array(-1, np.float32), X):
        assert_same(session.run(None, {"x": x}), [np.asarray(np.maximum(x, 0))])


def test_an_initializer_can_be_overridden_for_one_run(device):
    text = WHOLE.replace("{", "<float[3] b = {1, 2, 3}> {")
    session = on_device(text, device, no_fallback())
    for inputs in ({"x": X}, {"x": X, "b": B}, {"x": X}):
        assert_same(session.run(None, inputs), reference(text).run(None, inputs))


@pytest.mark.parametrize(
    ("kind", "value"),
    [("string[1]", B[:1]), ("seq(float[3])", X), ("map(int64, float)", [1]), ("optional(float[3])", 1)],
)
def test_other_kinds_of_input_are_checked(kind, value):
    with pytest.raises(InputError, match="The input 'x'"):
        on_cpu(f"g ({kind} x) => ({kind} x) {{ }}").run(None, {"x": value})
