"""The `tune` command."""

from typing import Any, get_args

import click

from agree_decode.cli import options
from agree_decode.cli.metric_options import describe_metric, reference_options
from agree_decode.cli.nbest_inputs import match_lists_to_references
from agree_decode.runtime.formats.feature_weights import format_weights
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.moses_nbest import read_lists
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.reranking.merging import merge_lists
from agree_decode.runtime.reranking.tuning import tuner


@click.command()
@reference_options
@click.option(
    "--input",
    "-i",
    "input_paths",
    multiple=True,
    default=["-"],
    metavar="FILE",
    help="An n-best list. Repeat it to merge several decoder runs. Default: stdin.",
)
@options.output_option
@options.encoding_option
@click.option(
    "--feature", "features", multiple=True, help="Tune only this feature. Repeatable. Default: all."
)
@click.option(
    "--method",
    type=click.Choice(get_args(tuner.TuningMethod)),
    default="expected",
    show_default=True,
    help="Minimum risk training, k-best MIRA, MERT, or a grid search for one feature.",
)
@click.option(
    "--restarts",
    type=click.IntRange(0, 1000),
    default=8,
    show_default=True,
    help="Number of random restarts for MERT.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=1, show_default=True, help="Random seed."
)
def tune(
    reference_paths: tuple[str, ...],
    input_paths: tuple[str, ...],
    output_path: str,
    encoding: Encoding,
    metric: str,
    **tuning_options: Any,
) -> None:
    """Tune the feature weights of a rescored n-best list.

    \b
    Example:
      agree-decode tune --reference tune.sw --input tune.rescored --output weights
    """
    if not reference_paths:
        raise click.UsageError("at least one --reference is required")
    options.validate_output_path(output_path, *input_paths, *reference_paths)
    runs = [read_lists(TextFile(path, encoding), with_features=False) for path in input_paths]
    nbest_lists = runs[0] if len(runs) == 1 else merge_lists(runs)
    with open_output(output_path) as stream:
        matched_lists, references = match_lists_to_references(
            nbest_lists, reference_paths, encoding
        )
        tuning = tuner.tune(matched_lists, references, metric=metric, **tuning_options)
        stream.write(format_weights(tuning.weights).encode())
    click.echo(_format_summary(tuning, metric, tuning_options["tokenize"]), err=True)


def _format_summary(tuning: tuner.Tuning, metric: str, tokenize: str) -> str:
    lower_bound, upper_bound = tuning.held_out.interval
    if tuning.score <= tuning.baseline:
        conclusion = "No weights improve on the first-best: these keep the decoder's ranking."
    elif tuning.within_noise:
        conclusion = f"The {'loss' if tuning.held_out.difference < 0 else 'gain'} is within noise."
    elif lower_bound > 0:
        conclusion = "The gain is beyond noise."
    else:
        conclusion = "The loss is beyond noise: do not use these weights."
    return (
        f"{metric}: first-best {tuning.baseline:.2f}, tuned {tuning.score:.2f}"
        f"{describe_metric(metric, tokenize)}\n"
        f"On held-out sentences: {tuning.held_out.difference:+.2f} "
        f"(95%: {lower_bound:+.2f} to {upper_bound:+.2f}). {conclusion}"
    )
