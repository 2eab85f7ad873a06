"""A table of ratios beside their targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Ratio:
    """Of two figures that were measured in the same rounds."""

    what: str
    above: Sequence[float]
    below: Sequence[float]
    unit: str
    at_least: float = 0
    at_most: float = float("inf")

    def _ratios(self) -> list[float]:
        return [a / b for a, b in zip(self.above, self.below, strict=True)]

    def holds(self) -> bool:
        """By the median round."""
        return self.at_least <= median(self._ratios()) <= self.at_most

    def __str__(self) -> str:
        ratios = self._ratios()
        figures = f"{median(self.above):.3g} / {median(self.below):.3g} {self.unit}"
        spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
        target = f"at least {self.at_least}" if self.at_least else f"at most {self.at_most}"
        verdict = "" if self.holds() else "  MISSED"
        return f"{self.what:48}{figures:>20}{median(ratios):7.2f} {spread:17}{target}{verdict}"
