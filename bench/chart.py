"""Draws the chart of docs/speed.md: a pair of bars for each model and phase, as SVG."""

from dataclasses import dataclass
from html import escape

WIDTH, LABEL_WIDTH, LONGEST_BAR, BAR_HEIGHT, GROUP_HEIGHT, TOP = 860, 400, 300, 14, 42, 58
OURS, PEER = "#1f6feb", "#9aa4af"


@dataclass(frozen=True)
class Pair:
    label: str
    ours: float
    peer: float


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(title: str, pairs: list[Pair]) -> str:
    """Bars are relative to the peer's, since prefill and decode differ by an order of magnitude."""
    unit = LONGEST_BAR / max(1.0, *(pair.ours / pair.peer for pair in pairs))
    height = TOP + GROUP_HEIGHT * len(pairs)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        ' font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        text(12, 22, title, 'font-weight="bold"'),
        text(LABEL_WIDTH, 44, "Hexatile", f'fill="{OURS}"'),
        text(LABEL_WIDTH + 70, 44, "llama.cpp", 'fill="#57606a"'),
    ]
    for index, pair in enumerate(pairs):
        top = TOP + GROUP_HEIGHT * index
        ratio = pair.ours / pair.peer
        parts.append(text(LABEL_WIDTH - 10, top + BAR_HEIGHT + 5, pair.label, 'text-anchor="end"'))
        for y, length, colour, words in (
            (top, unit * ratio, OURS, f"{pair.ours:.1f} ({ratio:.2f}x)"),
            (top + BAR_HEIGHT + 1, unit, PEER, f"{pair.peer:.1f}"),
        ):
            size = f'width="{length:.0f}" height="{BAR_HEIGHT}"'
            parts.append(f'<rect x="{LABEL_WIDTH}" y="{y}" {size} fill="{colour}"/>')
            parts.append(text(LABEL_WIDTH + length + 6, y + BAR_HEIGHT - 2, words))
    return "\n".join([*parts, "</svg>\n"])
