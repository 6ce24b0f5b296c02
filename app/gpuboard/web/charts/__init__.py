"""The two kinds of chart, as plain Plotly figures. Every text given here stays text.

plotly.graph_objects would cost each page more than all its other work, so the tests validate the figures
instead. Colours of the theme are added in the browser.
"""

from gpuboard.web.charts.axes import Axis
from gpuboard.web.charts.bars import Bar, bar_chart
from gpuboard.web.charts.chart import Chart
from gpuboard.web.charts.lines import DASHES, Line, line_chart

__all__ = ["DASHES", "Axis", "Bar", "Chart", "Line", "bar_chart", "line_chart"]
