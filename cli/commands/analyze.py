"""The `analyze` command."""

import json
from pathlib import Path
from typing import Any, get_args

import click

from agree_decode.cli import options
from agree_decode.runtime import load
from agree_decode.runtime.analysis import report
from agree_decode.runtime.analysis.curves import build_curve_tables, has_curves
from agree_decode.runtime.analysis.report import AnalysisOptions, AnalysisPart
from agree_decode.runtime.formats.corpus import read_pairs, read_parallel_pairs
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import Layout, LayoutName
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.text.stress import Stress


@click.command()
@options.model_option
@click.option(
    "--reference",
    "reference_path",
    metavar="FILE",
    help="source<TAB>target lines, a lexicon or NEWS XML.",
)
@click.option(
    "--source", "source_path", metavar="FILE", help="The sources, if the reference is plain text."
)
@options.make_layout_options("the reference")
@click.option(
    "--part",
    "parts",
    multiple=True,
    type=click.Choice(get_args(AnalysisPart)),
    help="The analysis to run. Repeatable. Default: all.",
)
@click.option(
    "--sample",
    type=int,
    help="Number of sources for the search analyses. Default: about 200 words.",
)
@click.option(
    "--beam-size",
    default=AnalysisOptions.beam_size,
    show_default=True,
    help="Beam size of the searches in the potential analysis.",
)
@click.option(
    "--wide-beam",
    default=AnalysisOptions.wide_beam,
    show_default=True,
    help="Beam size of the search that search errors are measured against.",
)
@click.option(
    "--budget",
    default=AnalysisOptions.budget,
    show_default=True,
    help="Number of more accurate outputs to score for each source.",
)
@click.option(
    "--plots", "plot_directory", metavar="DIRECTORY", help="Also plot each table as a PNG file."
)
@options.report_format_option
@options.output_option
@options.encoding_option
@options.device_options
def analyze(
    model: str,
    reference_path: str | None,
    source_path: str | None,
    layout: LayoutName,
    header: bool | None,
    stress: Stress | None,
    parts: tuple[AnalysisPart, ...],
    plot_directory: str | None,
    output_format: str,
    output_path: str,
    encoding: Encoding,
    device: str,
    threads: int | None,
    batch_size: int | None,
    **analysis_options: Any,
) -> None:
    """Analyze a model's errors and its search errors.

    If --model is a run directory, its training curves are included.

    \b
    Examples:
      agree-decode analyze --reference test.tsv --plots plots
      agree-decode analyze --model run --plots plots
    """
    options.validate_output_path(output_path, reference_path, source_path)
    if not reference_path and (source_path or parts or not Path(model).exists()):
        raise click.UsageError(
            "--reference is required, except for the training curves of a run directory (--model)"
        )
    if plot_directory:
        # Fail before the analysis if matplotlib is missing or the directory cannot be created.
        from agree_decode.runtime.analysis.plots import save_plot

        Path(plot_directory).mkdir(parents=True, exist_ok=True)
    with open_output(output_path) as stream:
        tables = build_curve_tables(model) if has_curves(model) or not reference_path else {}
        if reference_path:
            loaded_model = load(model, device=device, threads=threads, batch_size=batch_size)
            reference_file = TextFile(reference_path, encoding)
            if source_path:
                pairs = read_parallel_pairs(TextFile(source_path, encoding), reference_file)
            else:
                single_words = loaded_model.bundle.manifest.task.reads_characters
                pairs = read_pairs(reference_file, Layout(layout, header, stress, single_words))
            tables |= report.analyze(
                loaded_model,
                pairs,
                parts or get_args(AnalysisPart),
                stress=stress,
                **options.get_explicit_options(analysis_options),
            )
        if output_format == "json":
            records = {
                name: {"title": table.title, "rows": table.records()}
                for name, table in tables.items()
            }
            stream.write(f"{json.dumps(records)}\n".encode())
        else:
            stream.write("\n".join(map(str, tables.values())).encode())
    if plot_directory:
        for name, table in tables.items():
            save_plot(table, Path(plot_directory, f"{name}.png"))
