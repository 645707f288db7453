"""What all charts share: a style, a time axis and margins, so that they line up on the page."""

import io
import re
from dataclasses import dataclass
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cubeplan.robot.limits import STEP_S
from cubeplan.spatial import Array

LEFT_EDGE, RIGHT_EDGE = 0.1, 0.985  # Of the axes, as shares of a chart's width.
BLUE, ORANGE, GREEN, GREY, INK = "#0072b2", "#d55e00", "#009e73", "#9aa5b1", "#1f2933"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # Stage names come from the job's files, and stay text.
    "font.size": 9.5,
    "font.sans-serif": ["Arial", "Helvetica", "DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e9edf1",
    "lines.linewidth": 1.4,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.5,
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: str


@dataclass(frozen=True)
class TimeAxis:
    first_step: int
    end_step: int

    def rows(self, count: int, height_in: float) -> list[Axes]:
        above_in, between_in, below_in = 0.28, 0.16, 0.45
        total_in = above_in + count * height_in + (count - 1) * between_in + below_in
        figure = Figure(figsize=(10, total_in))
        figure.subplots_adjust(LEFT_EDGE, below_in / total_in, RIGHT_EDGE, 1 - above_in / total_in)
        grid = figure.subplots(count, sharex=True, squeeze=False, gridspec_kw={"hspace": between_in / height_in})
        grid[-1, 0].set(xlim=(self.first_step * STEP_S, self.end_step * STEP_S), xlabel="episode time (s)")
        return list(grid[:, 0])


def peaks(time_s: Array, values: Array) -> tuple[Array, Array]:
    """At most a thousand points, each the value farthest from zero among its steps."""
    starts = np.arange(0, len(time_s), len(time_s) // 1000 + 1)
    highest, lowest = np.fmax.reduceat(values, starts), np.fmin.reduceat(values, starts)
    return time_s[starts], np.where(highest >= -lowest, highest, lowest)


def corners(time_s: Array, values: Array) -> tuple[Array, Array]:
    """The ends of each flat stretch, which draw the same line: a pose holds for about a hundred steps."""
    changes = np.diff(values) != 0
    keep = np.append(True, changes) | np.append(changes, True)
    return time_s[keep], values[keep]


def start_at_zero(axes: Axes, label: str) -> None:
    axes.set(ylabel=label, ylim=(0, 1.08 * abs(axes.get_ylim()[1])))


def finish(title: str, caption: str, rows: list[Axes]) -> Chart:
    if rows[0].get_legend_handles_labels()[0]:
        rows[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0, borderpad=0.2)
    figure, output = cast(Figure, rows[0].figure), io.StringIO()
    figure.align_ylabels([axes for axes in rows if axes.get_ylabel()])
    with matplotlib.rc_context({"svg.hashsalt": title}):  # The same job gives the same page.
        figure.savefig(output, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = output.getvalue()
    # Matplotlib numbers its groups from 1 in every figure, and ids must be unique on a page.
    return Chart(title, caption, re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))
