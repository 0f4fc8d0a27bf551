"""The result of an analysis: a table, with the options for plotting it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """The result of one analysis. `str(table)` formats it as aligned text.

    Attributes:
        title: A one-line description.
        columns: The column names. The first column is the x axis of the plot.
        rows: One cell per column in each row. None marks an undefined value.
        plotted_columns: The columns that are drawn as lines or bars.
        unit: The label of the y axis.
        style: The chart type and its scale.
    """

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    plotted_columns: Sequence[str] = ()
    unit: str = "%"
    style: Literal["lines", "bars", "log lines", "log bars"] = "lines"

    def get_column(self, name: str) -> list[Cell]:
        """Get the cells of one column.

        Args:
            name: A name in `columns`.

        Returns:
            One cell per row.

        Raises:
            ValueError: `name` is not in `columns`.
        """
        column_index = self.columns.index(name)
        return [row[column_index] for row in self.rows]

    def records(self) -> list[dict[str, Cell]]:
        """Convert the rows to dictionaries.

        Returns:
            One dictionary per row, keyed by column name.
        """
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def __str__(self) -> str:
        text_rows = [list(self.columns), *(list(map(_format_cell, row)) for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths, strict=True)) for row in text_rows)
        return "\n".join([self.title, *lines]) + "\n"


def compute_mean_percentage(values: Sequence[float]) -> float | None:
    return 100 * sum(values) / len(values) if values else None


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.1e}" if 0 < abs(cell) < 0.01 else f"{cell:.2f}"
    return "-" if cell is None else str(cell)
