"""The architecture page shows what the compiler really writes."""

from tests.docs.test_examples import blocks
from tests.support.native import CHECKOUT
from tests.support.stages import texts

PAGE = CHECKOUT / "docs" / "architecture.md"


def test_each_excerpt_is_in_its_stages_dump(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(*blocks(PAGE, "python"), names)
    files = texts(names["layer"])
    for stage, excerpt in zip("123456", blocks(PAGE, "text"), strict=True):
        assert any(excerpt in text for name, text in files.items() if name.startswith(stage)), excerpt
