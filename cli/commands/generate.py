"""The `generate` command."""

from typing import Any

import click

from agree_decode.cli import options
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.scorer.model import load_scorer


@click.command()
@click.option("--model", "-m", required=True, metavar="BUNDLE", help="A scorer's bundle directory.")
@click.option(
    "--source", "source_path", metavar="FILE", help="Source sentences to condition on; - is stdin."
)
@click.option(
    "--count",
    "sample_count",
    type=click.IntRange(min=1),
    default=1,
    help="Number of samples for each source, or in total without --source.",
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=1, show_default=True, help="Random seed."
)
@options.output_option
@options.encoding_option
@options.device_options
def generate(
    model: str,
    source_path: str | None,
    sample_count: int,
    seed: int,
    output_path: str,
    encoding: Encoding,
    **device_options: Any,
) -> None:
    """Sample target sentences from a scorer.

    \b
    Examples:
      agree-decode generate --model language-model --count 1000
      agree-decode generate --model bag-of-words --source new.en --count 10
    """
    options.validate_output_path(output_path, source_path)
    scorer = load_scorer(model, **device_options)
    if source_path is None and scorer.task.context != "none":
        raise click.UsageError(
            f"--source is required: {model} has context={scorer.task.context}, "
            "and only a language model (context=none) reads no source"
        )
    sources = TextFile(source_path, encoding).lines() if source_path else [""]
    repeated_sources = (source for source in sources for _ in range(sample_count))
    with open_output(output_path) as stream:
        for sample in scorer.generate(repeated_sources, seed=seed):
            stream.write(f"{sample}\n".encode())
