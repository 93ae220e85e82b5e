from types import SimpleNamespace

import numpy as np
import pytest

from rocm_ep._cli.feeds import make_feeds
from rocm_ep._errors import InputError

IMAGE = SimpleNamespace(name="image", type="tensor(float16)", shape=["batch", 3])
IDS = SimpleNamespace(name="ids", type="tensor(int64)", shape=[2])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.arange(2))
    np.save("k=v.npy", np.arange(3))
    np.savez("both.npz", image=np.zeros((1, 3)), ids=np.arange(2))
    np.save("objects.npy", np.array([{}], object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "both.npz").read_bytes()[:100])
    (tmp_path / "empty.npy").touch()


def test_generated_inputs_have_the_declared_types_and_are_seeded():
    feeds = make_feeds([IMAGE, IDS], [], ["image=4x3"])
    assert (feeds["image"].shape, feeds["image"].dtype) == ((4, 3), np.float16)
    np.testing.assert_array_equal(feeds["ids"], np.ones(2, np.int64), strict=True)
    np.testing.assert_array_equal(feeds["image"], make_feeds([IMAGE], [], ["4,3"])["image"])


def test_an_unnamed_shape_fills_only_what_is_not_given():
    feeds = make_feeds([IMAGE, IDS], ["ids=a.npy"], ["5x3"])
    assert (feeds["image"].shape, feeds["ids"].tolist()) == ((5, 3), [0, 1])


def test_files_need_no_name_where_it_is_clear():
    assert make_feeds([IDS], ["k=v.npy"], [])["ids"].tolist() == [0, 1, 2]
    assert make_feeds([IMAGE, IDS], ["both.npz"], []).keys() == {"image", "ids"}


@pytest.mark.parametrize(
    ("inputs", "shapes", "message"),
    [
        ([], [], "'image'.* has no value"),
        (["image=a.npy"], [], "'ids'.* has no value"),
        (["a.npy"], [], "Say which input"),
        (["both.npz", "ids=a.npy"], [], "gives 'ids' twice"),
        (["both.npz"], ["ids=2"], "Both --input and --shape"),
        (["ids=both.npz"], [], "names its own arrays"),
        (["ids=missing.npy"], [], "Cannot read missing.npy"),
        (["ids=objects.npy"], [], "plain arrays"),
        (["ids=empty.npy"], [], "not a whole"),
        (["cut.npz"], [], "not a whole"),
        ([], ["picture=1x3"], "inputs are image, ids"),
        ([], ["1x-3"], "is not a shape"),
        ([], ["99999999999x99999999999"], "too large"),
    ],
)
def test_a_bad_argument_is_named(inputs, shapes, message):
    with pytest.raises(InputError, match=message):
        make_feeds([IMAGE, IDS], inputs, shapes)


@pytest.mark.parametrize("type_", ["tensor(string)", "seq(tensor(float))"])
def test_only_numeric_tensors_are_generated(type_):
    with pytest.raises(InputError, match="only numeric tensors"):
        make_feeds([SimpleNamespace(name="x", type=type_, shape=[1])], [], [])
