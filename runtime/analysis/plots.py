"""Plots a table. This is the only module that requires the `plot` extra."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from agree_decode.runtime.analysis.table import Table
from agree_decode.runtime.formats.output_files import write_atomic

# Curves often overlap, so they differ in marker and line style as well as in color.
_LINE_FORMATS = ("o-", "x--", "s-", "+--", "^-", "1--")
_MAX_LABELED_BARS = 16


def save_plot(table: Table, path: Path) -> None:
    """Write `table` to `path` as a PNG chart."""
    figure = Figure((7.5, 4.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    x_values = table.get_column(table.columns[0])
    series = {name: np.array(table.get_column(name), float) for name in table.plotted_columns}
    is_log_scale = table.style in ("log lines", "log bars")
    if table.style in ("bars", "log bars"):
        _draw_bars(axes, x_values, series, is_log_scale=is_log_scale)
    else:
        _draw_lines(axes, np.array(x_values), series, is_log_scale=is_log_scale)
    axes.set(xlabel=table.columns[0], ylabel=table.unit, axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(table.title, fontsize="medium")
    figure.legend(loc="outside right center", frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    write_atomic(path, buffer.getvalue())


def _draw_bars(axes: Any, labels: list[Any], series: dict[str, Any], *, is_log_scale: bool) -> None:
    bar_width, positions = 0.8 / len(series), np.arange(len(labels))
    for index, (name, values) in enumerate(series.items()):
        bars = axes.bar(positions + (index + 0.5) * bar_width - 0.4, values, bar_width, label=name)
        if len(labels) * len(series) <= _MAX_LABELED_BARS:
            axes.bar_label(bars, fmt="%.1f", fontsize="small")
    axes.set_xticks(positions, labels)
    if is_log_scale:
        axes.set_yscale("symlog", linthresh=1)
        axes.yaxis.set_major_formatter("{x:.0f}")


def _draw_lines(axes: Any, x_values: Any, series: dict[str, Any], *, is_log_scale: bool) -> None:
    for index, (name, values) in enumerate(series.items()):
        is_defined, line_format = ~np.isnan(values), _LINE_FORMATS[index % len(_LINE_FORMATS)]
        axes.plot(
            x_values[is_defined], values[is_defined], line_format, label=name, fillstyle="none"
        )
    if is_log_scale:
        y_values = np.concatenate(list(series.values()))
        # Search errors reach exactly 0, so the scale must be linear near 0.
        linear_threshold = 10 ** np.floor(np.log10(y_values[y_values > 0].min(initial=1)))
        axes.set_yscale("symlog", linthresh=linear_threshold)
        axes.set_ylim(
            min(-linear_threshold / 5, np.nanmin(y_values) * 2),
            max(linear_threshold, np.nanmax(y_values) * 2),
        )
        axes.set_xscale("log")
        axes.set_xticks(x_values, map(str, x_values))
        axes.minorticks_off()
