"""The options that several commands share, and their validation."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from agree_decode.runtime.bundle.directory import DEFAULT_MODEL, is_model_file
from agree_decode.runtime.datatypes.device import SearchBackendName
from agree_decode.runtime.errors import InputError, OptionError
from agree_decode.runtime.formats.layouts import LayoutName
from agree_decode.runtime.formats.output_files import validate_not_input
from agree_decode.runtime.text.stress import Stress

_POSITIVE_INT = click.IntRange(min=1)


def combine_options[Command: Callable[..., Any]](
    *decorators: Callable[[Any], Any],
) -> Callable[[Command], Command]:
    """Combine option decorators into one. `--help` lists the options in argument order."""

    def add_options(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add_options


def get_explicit_options(options: dict[str, Any]) -> Any:
    """Return the options that the command line sets. A bundle or a preset supplies the rest."""
    return {name: value for name, value in options.items() if value is not None}


def make_layout_options[Command: Callable[..., Any]](
    file_description: str,
) -> Callable[[Command], Command]:
    return combine_options(
        click.option(
            "--layout",
            type=click.Choice(get_args(LayoutName)),
            default="auto",
            help=f"File layout of {file_description}.",
        ),
        click.option(
            "--header/--no-header",
            default=None,
            help="Whether the first row is a header. Default: detect column names.",
        ),
        click.option(
            "--stress",
            type=click.Choice(get_args(Stress)),
            help="Keep or drop stress marks. Default: keep.",
        ),
    )


def _parse_encodings(
    _context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    """Map each file's normalized path to its encoding. The key "" applies to all files."""
    assignments = (value.rpartition("=") for value in values)
    return {os.path.normpath(path) if path else "": name for path, _, name in assignments}


def validate_output_path(output_path: str, *input_paths: str | None) -> None:
    """Raise `OptionError` if writing `output_path` would overwrite an input or a model file.

    The files that the command's `feature_options` name are inputs too.
    """
    if output_path == "-":
        return
    if is_model_file(Path(output_path)):
        raise OptionError(f"{output_path} is part of a model: use another output path")
    feature_specs = click.get_current_context().params.get("feature_specs", ())
    feature_paths = [path for spec in feature_specs for path in _list_feature_paths(spec)]
    validate_not_input([Path(output_path)], [*input_paths, *feature_paths])


def _list_feature_paths(feature_spec: str) -> list[str]:
    """Return the path in `[NAME=]ngram:FILE`, `pretrained:DIRECTORY` or `python:FILE:NAME`."""
    kind, _, argument = feature_spec.partition(":")
    kind = kind.rpartition("=")[2]
    if kind == "python":
        return [argument.rpartition(":")[0]]
    return [argument] if kind in ("ngram", "pretrained") else []


def protect_existing_output(output_path: str) -> None:
    """Raise `InputError` if `output_path` is an existing file.

    A command calls this inside its `open_output` block if every non-blank input line failed.
    """
    if output_path != "-" and Path(output_path).is_file():
        raise InputError(
            f"every input line was rejected, so --output {output_path} was not overwritten"
        )


lexicon_layout_options = combine_options(
    make_layout_options("the lexicon"),
    click.option(
        "--any-phones", is_flag=True, help="Allow lexicon phones outside the model's vocabulary."
    ),
)
lexicon_options = combine_options(
    click.option(
        "--lexicon",
        "lexicon_paths",
        multiple=True,
        metavar="FILE",
        help="A lexicon that takes precedence over the model. Repeatable.",
    ),
    lexicon_layout_options,
)
model_option = click.option(
    "--model",
    "-m",
    default=DEFAULT_MODEL,
    show_default=True,
    metavar="BUNDLE|NAME",
    help="A bundle directory, or the name of a built-in model.",
)
encoding_option = click.option(
    "--encoding",
    multiple=True,
    metavar="[FILE=]NAME",
    callback=_parse_encodings,
    help="Encoding of one input file, or of all. Repeatable. Default: UTF-8. Output is UTF-8.",
)
output_option = click.option(
    "--output",
    "-o",
    "output_path",
    default="-",
    metavar="FILE",
    help="Output file. Default: stdout.",
)
io_options = combine_options(
    click.option(
        "--input",
        "-i",
        "input_path",
        default="-",
        metavar="FILE",
        help="Input file. Default: stdin.",
    ),
    output_option,
    encoding_option,
)
device_option = click.option(
    "--device",
    default="auto",
    show_default=True,
    metavar="auto|cpu|cuda[:N]",
    help="The device to run on. cuda:0,1 decodes or scores on several GPUs.",
)
threads_option = click.option(
    "--threads", type=_POSITIVE_INT, help="Number of CPU threads. Default: all cores."
)
batch_size_option = click.option(
    "--batch-size", type=_POSITIVE_INT, help="Number of inputs in a batch."
)
device_options = combine_options(device_option, threads_option, batch_size_option)
search_backend_option = click.option(
    "--search-backend",
    type=click.Choice(get_args(SearchBackendName)),
    default="auto",
    help="Where an agreement model's search keeps its data. Default: device on a GPU, else host.",
)
strict_option = click.option(
    "--strict", is_flag=True, help="Fail at the first symbol outside the model's vocabulary."
)
objective_options = combine_options(
    click.option("--l2r-weight", type=float, help="Weight of the left-to-right score."),
    click.option("--r2l-weight", type=float, help="Weight of the right-to-left score."),
    click.option("--length-penalty", type=float, help="Divide scores by length to this power."),
)
feature_options = combine_options(
    click.option(
        "--model",
        "-m",
        "feature_specs",
        multiple=True,
        metavar="[NAME=]FEATURE",
        help="A bundle, or inverse:BUNDLE, words, consensus, ngram:FILE, pretrained:NAME or "
        "python:FILE:NAME. Repeatable.",
    ),
    click.option(
        "--source",
        "source_path",
        metavar="FILE",
        help="Source sentences, one line for each sentence id.",
    ),
    click.option(
        "--documents", "documents_path", metavar="FILE", help="The document id of each source line."
    ),
)
report_format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="Output format.",
)
