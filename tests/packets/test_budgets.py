"""The DSP libraries' matmul loops cost no more than docs/tiles.md says."""

import os
import re
import unittest
from pathlib import Path

from count_packets import measure

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tiles.md"

# The most packets that one token may take for a tile, whatever the page says.
LIMITS = {"Q4_0": 9, "Q8_0": 12} | {
    name: 0.8 * incumbent
    for name, incumbent in {"Q4_1": 18, "Q4_K": 18, "Q5_K": 19, "Q6_K": 27, "MXFP4": 16, "IQ4_NL": 16}.items()
}


def published() -> dict[tuple[str, int], tuple[float, float]]:
    """Packets and stalls by format and tokens, from rows whose first cells are for 1, 2 and 4 tokens."""
    figures = {}
    for name, cells in re.findall(r"^\| (\w+) \|(.* \+ .*)$", PAGE.read_text(), re.MULTILINE):
        for tokens, cell in zip((1, 2, 4), cells.split("|"), strict=False):
            if match := re.fullmatch(r" ([\d.]+) \+ ([\d.]+) ", cell):
                figures[name, tokens] = float(match[1]), float(match[2])
    return figures


class BudgetTest(unittest.TestCase):
    def test_no_count_grows(self) -> None:
        budgets = published()
        for version in os.environ["DSP_VERSIONS"].split():
            library = Path(os.environ["DSP_FOLDER"]) / f"libhexatile-htp-v{version}.so"
            kernels = {
                (each.format, each.tokens): each for each in measure(library, os.environ["HEXAGON_OBJDUMP"])
            }
            self.assertEqual(kernels.keys(), budgets.keys())
            for key, (packets, stalls) in budgets.items():
                with self.subTest(version=version, kernel=key):
                    self.assertLessEqual(kernels[key].packets, packets)
                    self.assertLessEqual(kernels[key].packets + kernels[key].stalls, packets + stalls)

    def test_published_counts_are_within_the_limits(self) -> None:
        budgets = published()
        for name, limit in LIMITS.items():
            self.assertLessEqual(budgets[name, 1][0], limit, name)
