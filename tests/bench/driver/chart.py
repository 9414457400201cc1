"""The chart: a panel of bars for each measure, on linear scales from zero.

It has no background, and its colours have enough contrast on both white and near-black: an SVG
shown as an image can't tell which page it is on.
"""

from .contenders import TITLES
from .results import Results
from .targets import number

TEXT, PEER, OURS = "#737b85", "#8c959f", "#1f7ae0"
LABELS, PANEL, BAR, ROW, TOP = 154, 238, 170, 28, 44


def text(x: float, y: float, content: str, colour: str = TEXT, extra: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}"{extra}>{content}</text>'


def draw(results: Results) -> str:
    panels = {
        f"Memory, {results.pods:,} pods (MiB)": "sync/{}/rss",
        "CPU to sync (s)": "sync/{}/cpu",
        "CPU per event (µs)": "sync/{}/event_cpu",
    }
    names = [name for name in TITLES if f"sync/{name}/rss" in results.samples]
    names.sort(key=lambda name: results[f"sync/{name}/rss"])
    bold = ' font-weight="600"'
    parts = []
    for row, name in enumerate(names):
        colour, weight = (OURS, bold) if name == "informerd" else (TEXT, "")
        y = TOP + row * ROW + 14
        parts.append(text(LABELS - 12, y, TITLES[name], colour, f' text-anchor="end"{weight}'))
    for column, (title, sample) in enumerate(panels.items()):
        measured = [name for name in names if sample.format(name) in results.samples]
        values = {name: results[sample.format(name)] for name in measured}
        x = LABELS + column * PANEL
        parts.append(text(x, TOP - 16, title, extra=bold))
        for name, value in values.items():
            y, width = TOP + names.index(name) * ROW, BAR * value / max(values.values())
            fill, colour, weight = (OURS, OURS, bold) if name == "informerd" else (PEER, TEXT, "")
            parts.append(f'<rect x="{x}" y="{y}" width="{width:.1f}" height="18" fill="{fill}"/>')
            parts.append(text(x + width + 6, y + 14, number(value), colour, weight))
    width, height = LABELS + len(panels) * PANEL, TOP + len(names) * ROW + 6
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-size="14" role="img"'
        ' font-family="system-ui, Helvetica, Arial, sans-serif">\n'
        "<title>informerd beside other informers; less is better</title>\n"
        + "\n".join(parts)
        + "\n</svg>\n"
    )
