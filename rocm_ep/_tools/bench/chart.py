"""A report as an SVG bar chart."""

from collections.abc import Iterator, Sequence
from html import escape

from rocm_ep._tools.bench.contenders import AS_AMD, OURS
from rocm_ep._tools.bench.results import BenchResult
from rocm_ep._tools.bench.tables import HEADINGS

_OUR_COLOURS = {OURS: "#d55e00", AS_AMD: "#f0b27a"}
_PEER_COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#999999")
_MARGIN, _LINE, _BAR, _GAP = 16, 22, 12, 10
_LABEL_WIDTH, _BARS_WIDTH, _VALUE_WIDTH, _KEY_WIDTH = 170, 200, 100, 130
_PANEL_WIDTH = _BARS_WIDTH + _VALUE_WIDTH


def draw_chart(results: Sequence[BenchResult], hardware: str) -> str:
    """A band for each case, with a panel for each place of the data. Bars are scaled to their panel's longest."""
    timed = [result for result in results if result.median_ms]
    runtimes = list(dict.fromkeys(result.runtime for result in timed))
    colours = _OUR_COLOURS | dict(
        zip((name for name in runtimes if name not in _OUR_COLOURS), _PEER_COLOURS, strict=False)
    )
    lefts = {data: _MARGIN + _LABEL_WIDTH + column * _PANEL_WIDTH for column, data in enumerate(HEADINGS)}
    y = _MARGIN + _BAR
    parts = [_text(_MARGIN, y, f"Median milliseconds a run on {hardware}. Shorter is better.", size=14, bold=True)]
    y += _LINE
    for column, name in enumerate(runtimes):
        x = _MARGIN + column * _KEY_WIDTH
        parts += [_rectangle(x, y - _BAR + 2, _BAR, colours[name]), _text(x + _BAR + 4, y, name)]
    y += _LINE
    parts += (_text(left, y, HEADINGS[data], bold=True) for data, left in lefts.items())
    y += _GAP
    for case in dict.fromkeys(result.row[:2] for result in timed):
        panels = {left: [item for item in timed if item.row == (*case, data)] for data, left in lefts.items()}
        parts.append(_text(_MARGIN, y + _BAR - 2, ", ".join(filter(None, case))))
        for left, panel in panels.items():
            parts += _bars(panel, left, y, colours)
        y += max(map(len, panels.values())) * _BAR + _GAP
    size = f'width="{2 * _MARGIN + _LABEL_WIDTH + len(lefts) * _PANEL_WIDTH}" height="{y + _MARGIN}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#222">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _bars(results: Sequence[BenchResult], left: int, top: int, colours: dict[str, str]) -> Iterator[str]:
    longest = max((result.median_ms or 0 for result in results), default=0)
    for position, result in enumerate(results):
        y, width = top + position * _BAR, _BARS_WIDTH * (result.median_ms or 0) / longest
        yield _rectangle(left, y, width, colours[result.runtime])
        label = f"{result.median_ms:.3g}" + (f" ({result.ratio:.1f}x)" if result.ratio else "")
        yield _text(left + width + 4, y + _BAR - 3, label, size=10)


def _rectangle(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{_BAR - 2}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, size: int = 12, *, bold: bool = False) -> str:
    weight = ' font-weight="bold"' * bold
    return f'<text x="{x:.1f}" y="{y}" font-size="{size}"{weight}>{escape(text)}</text>'
