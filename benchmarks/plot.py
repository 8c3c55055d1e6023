"""Draws the comparison with the peers as an SVG image."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

from benchmarks.corpora import OWN_TUNED
from benchmarks.sandbox import Record
from benchmarks.targets import VERSUS, rows_of, shown

# Blues for ours, and hues that stay apart for colour-blind readers.
_COLOURS = ("#0b5cad", "#7db7e8", "#9a9a9a", "#e69f00", "#009e73")
_COLUMNS = 2
_MARGIN, _LABELS, _BARS, _VALUES, _LINE = 16, 136, 220, 76, 20
_PANEL_WIDTH = _LABELS + _BARS + _VALUES


@dataclass(frozen=True)
class Panel:
    """One bar chart, with a value for each system."""

    title: str
    values: dict[str, float]
    full_scale: float
    unit: str = ""


def draw(systems: Record, versus: Record | None) -> str:
    """Return the SVG of quality (`systems`, by system and set) and of speed (`versus`)."""
    panels = list(_panels(systems, versus))
    names = dict.fromkeys(name for panel in panels for name in panel.values)
    colours = {name: _COLOURS[number % len(_COLOURS)] for number, name in enumerate(names)}
    panel_height = _LINE * (len(names) + 2)
    width = 2 * _MARGIN + _COLUMNS * _PANEL_WIDTH
    height = _MARGIN + panel_height * -(-len(panels) // _COLUMNS)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">',
        "<title>Afterword and its peers</title>",
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    for number, panel in enumerate(panels):
        row, column = divmod(number, _COLUMNS)
        x, y = _MARGIN + column * _PANEL_WIDTH, _MARGIN + row * panel_height
        lines += [f'<g transform="translate({x} {y})">', *_shapes(panel, colours), "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panels(systems: Record, versus: Record | None) -> Iterator[Panel]:
    for name in next(iter(systems.values())):
        if name != OWN_TUNED:
            row = rows_of(name)[0]
            values = {
                system: shown(sets[name], row.key) or 0.0
                for system, sets in systems.items()
                if name in sets
            }
            yield Panel(f"{name}: {row.label}, %", values, 100)
    for row in VERSUS if versus else ():
        if row.at_least:
            values = {system: each[row.key] for system, each in versus["systems"].items()}
            title = f"{row.label.removesuffix(' ms')}, {versus['size']}"
            yield Panel(title, values, max(values.values()), " ms")


def _shapes(panel: Panel, colours: dict[str, str]) -> Iterator[str]:
    yield f'<text y="12" font-weight="bold">{escape(panel.title)}</text>'
    for number, (name, value) in enumerate(panel.values.items(), start=1):
        y, length = number * _LINE + 2, _BARS * value / panel.full_scale
        yield f'<text x="{_LABELS - 6}" y="{y + 12}" text-anchor="end">{escape(name)}</text>'
        box = f'x="{_LABELS}" y="{y}" width="{length:.1f}" height="15"'
        yield f'<rect {box} fill="{colours[name]}"/>'
        yield f'<text x="{_LABELS + length + 5:.1f}" y="{y + 12}">{value:,.1f}{panel.unit}</text>'
