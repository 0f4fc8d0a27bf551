"""The `evaluate` command."""

import json
from dataclasses import asdict
from typing import Any

import click

from agree_decode.cli import options
from agree_decode.cli.metric_options import make_text_options
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.metrics import METRICS
from agree_decode.runtime.metrics.evaluation import Evaluation
from agree_decode.runtime.metrics.files import evaluate_files


@click.command()
@click.option(
    "--reference",
    "reference_paths",
    required=True,
    multiple=True,
    metavar="FILE",
    help="References. Repeatable.",
)
@click.option(
    "--hypothesis",
    "hypothesis_path",
    default="-",
    metavar="FILE",
    help="The system's output. Default: stdin.",
)
@click.option(
    "--baseline",
    "baseline_path",
    metavar="FILE",
    help="A second system's output, for the paired bootstrap test.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    type=click.Choice(list(METRICS), case_sensitive=False),
    help="The metric to compute. Repeatable. Default: inferred from the references.",
)
@options.make_layout_options("the references")
@make_text_options("13a")
@options.report_format_option
@options.output_option
@options.encoding_option
def evaluate(
    reference_paths: tuple[str, ...],
    hypothesis_path: str,
    baseline_path: str | None,
    metrics: tuple[str, ...],
    output_format: str,
    output_path: str,
    **evaluation_options: Any,
) -> None:
    """Evaluate hypotheses against references. Scores are percentages.

    Lexicons, TSV, JSONL and NEWS XML files are paired by source, and plain text by line.

    \b
    Examples:
      agree-decode evaluate --reference test.tsv --hypothesis output.tsv
      agree-decode evaluate --reference test.en --hypothesis new.en --baseline old.en
    """
    options.validate_output_path(output_path, *reference_paths, hypothesis_path, baseline_path)
    evaluations = evaluate_files(
        reference_paths, hypothesis_path, metrics, baseline=baseline_path, **evaluation_options
    )
    report = _format_json(evaluations) if output_format == "json" else _format_text(evaluations)
    with open_output(output_path) as stream:
        stream.write(report.encode())


def _format_json(evaluations: dict[str, Evaluation]) -> str:
    report: dict[str, Any] = {
        metric: evaluation.score for metric, evaluation in evaluations.items()
    }
    for metric, evaluation in evaluations.items():
        if evaluation.signature:
            report.setdefault("signatures", {})[metric] = evaluation.signature
        if evaluation.comparison:
            report.setdefault("bootstrap", {})[metric] = asdict(evaluation.comparison)
    return json.dumps(report) + "\n"


def _format_text(evaluations: dict[str, Evaluation]) -> str:
    lines = []
    for metric, evaluation in evaluations.items():
        fields = [f"{metric:<6} {evaluation.score:6.2f}"]
        if comparison := evaluation.comparison:
            lower_bound, upper_bound = comparison.interval
            fields.append(
                f"baseline {comparison.baseline:.2f}, difference {comparison.difference:+.2f} "
                f"(95%: {lower_bound:+.2f} to {upper_bound:+.2f}), p = {comparison.p_value:.3f}"
            )
        if evaluation.signature:
            fields.append(evaluation.signature)
        lines.append("  ".join(fields) + "\n")
    return "".join(lines)
