import re
from pathlib import Path

from rocm_ep._tools.conformance.table import operator_rows, operator_table

PAGE = (Path(__file__).parents[3] / "docs" / "operators.md").read_text()


def test_the_docs_hold_the_current_table():
    assert operator_table() in PAGE, "Replace the table with the output of: python -m rocm_ep._tools.conformance.table"


def test_what_the_docs_say_falls_back_is_not_declared():
    section = PAGE.partition("## What falls back")[2].partition("\n## ")[0]
    named = set(re.findall(r"`([A-Z]\w+)`", section))
    assert len(named) > 20
    assert named.isdisjoint(name for _, name, _, _ in operator_rows())
