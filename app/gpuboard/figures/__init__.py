"""From results to figures: which results count, a device's median, and a card's median over devices."""

from gpuboard.figures.figure import Figure, Gap, Origin, Series
from gpuboard.figures.table import FigureTable, across_devices
from gpuboard.figures.verdicts import COUNTED, DOUBTFUL_FLAGS, Verdict, is_contended, judge
from gpuboard.figures.window import WINDOW, still_measured

__all__ = [
    "COUNTED",
    "DOUBTFUL_FLAGS",
    "WINDOW",
    "Figure",
    "FigureTable",
    "Gap",
    "Origin",
    "Series",
    "Verdict",
    "across_devices",
    "is_contended",
    "judge",
    "still_measured",
]
