"""Draws the README's plot from the tables in the docs, so that each figure is recorded once."""

import re
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
# The index of each system's word error rate in its row of results.md.
ERROR_RATE_COLUMNS = {"Phonetisaurus": 2, "g2p-en-stress": 3, "g2p-en": 3, "g2p-en-fast": 3}


def read_table_value(page, system, column_index):
    """Read a number from the first table row in `page` that starts with `system`."""
    text = (DOCS_DIRECTORY / page).read_text("utf-8")
    match = re.search(rf"^\| \[?`?{system}[` ].*", text, re.MULTILINE)
    return float(match[0].split("|")[1 + column_index].strip(" *").replace(",", ""))


def main():
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "agree-decode"})
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for system, column_index in ERROR_RATE_COLUMNS.items():
        speed = read_table_value("benchmarks.md", system, 1)
        error_rate = read_table_value("results.md", system, column_index)
        color = "tab:blue" if system.startswith("g2p") else "tab:gray"
        axes.plot(speed, error_rate, "o", color=color)
        axes.annotate(system, (speed, error_rate), (7, -3), textcoords="offset points")
    axes.set(xlabel="words/s on two cores", xlim=(0, 19_000))
    axes.set(ylabel="word error rate, %", ylim=(20, 26.5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS_DIRECTORY / "accuracy-speed.svg", metadata={"Date": None})
    return figure


if __name__ == "__main__":
    main()
