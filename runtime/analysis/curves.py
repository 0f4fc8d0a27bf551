"""Reads a run's training curves into tables."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from agree_decode.runtime.analysis.table import Table
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile

_CURVES_SUFFIX = ".curves.jsonl"
_FIELDS = ("train_loss", "dev_loss", "dev_errors")

_Curve = dict[float, float | None]  # values by epoch


def has_curves(run_directory: str | PathLike[str]) -> bool:
    return any(Path(run_directory).glob(f"*{_CURVES_SUFFIX}"))


def build_curve_tables(run_directory: str | PathLike[str]) -> dict[str, Table]:
    """Build the table `loss` and, for an agreement run, the table `errors`."""
    if not has_curves(run_directory):
        raise InputError(
            f"{run_directory}: no *{_CURVES_SUFFIX} file: "
            "it is not a training run, or the run has not reached its first validation"
        )
    loss_curves, error_curves = {}, {}
    for path in sorted(Path(run_directory).glob(f"*{_CURVES_SUFFIX}")):
        member_name = path.name.removesuffix(_CURVES_SUFFIX)
        curves = _read_curves(TextFile(path))
        loss_curves[f"{member_name} training"] = curves["train_loss"]
        loss_curves[f"{member_name} dev"] = curves["dev_loss"]
        if None not in curves["dev_errors"].values():  # a scorer has no error rate
            error_curves[member_name] = curves["dev_errors"]
    tables = {"loss": _build_table("Loss", loss_curves, "nats for each token")}
    if error_curves:
        tables["errors"] = _build_table("Dev errors of greedy search", error_curves, "%")
    return tables


def _read_curves(file: TextFile) -> dict[str, _Curve]:
    curves: dict[str, _Curve] = {field: {} for field in _FIELDS}
    for line_number, line in enumerate(file.lines(), 1):
        try:
            record = json.loads(line)
            for field, curve in curves.items():
                curve[float(record["epoch"])] = record[field]
        except (ValueError, KeyError, TypeError) as error:
            message = f"expected a JSON object with the keys epoch, {', '.join(_FIELDS)}"
            raise file.make_error(line_number, message) from error
    return curves


def _build_table(title: str, curves: Mapping[str, _Curve], unit: str) -> Table:
    epochs = sorted({epoch for curve in curves.values() for epoch in curve})
    rows = [[epoch, *(curve.get(epoch) for curve in curves.values())] for epoch in epochs]
    return Table(title, ["epoch", *curves], rows, plotted_columns=list(curves), unit=unit)
