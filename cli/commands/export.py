"""The `export` command."""

from pathlib import Path

import click

from agree_decode.cli import options
from agree_decode.runtime import Lexicon, load_lexicon
from agree_decode.runtime.bundle.directory import list_builtin_lexicons, read_stored_files
from agree_decode.runtime.formats.corpus import read_parallel_pairs
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import LayoutName
from agree_decode.runtime.formats.output_files import validate_not_input
from agree_decode.runtime.text.stress import Stress


@click.command()
@click.argument("run_directories", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "--output",
    "-o",
    "bundle_directory",
    required=True,
    metavar="BUNDLE",
    help="The bundle directory.",
)
@click.option("--lexicon", metavar="FILE|cmudict", help="A lexicon to include in the bundle.")
@options.lexicon_layout_options
@click.option(
    "--shortlist",
    "shortlist_paths",
    nargs=2,
    metavar="SOURCE TARGET",
    help="Parallel files to learn a lexical shortlist from.",
)
@click.option("--int8", is_flag=True, help="Quantize a large output layer to int8, for a CPU.")
@click.option("--fp16", is_flag=True, help="Use float16 weights and states, for a GPU.")
@click.option("--compact", is_flag=True, help="Store weights in float16, but compute in float32.")
@options.encoding_option
@options.threads_option
def export(
    run_directories: tuple[str, ...],
    bundle_directory: str,
    lexicon: str | None,
    layout: LayoutName,
    header: bool | None,
    stress: Stress | None,
    any_phones: bool,
    shortlist_paths: tuple[str, str] | None,
    int8: bool,
    fp16: bool,
    compact: bool,
    encoding: Encoding,
    threads: int | None,
) -> None:
    """Export one or more runs to a verified ONNX bundle.

    Several runs form one ensemble. They must have the same vocabularies.

    \b
    Example:
      agree-decode export run-1 run-2 --output ensemble
    """
    previous_files = read_stored_files(Path(bundle_directory)) or ()
    validate_not_input(previous_files, [lexicon, *(shortlist_paths or ())])
    shortlist_pairs = None
    if shortlist_paths:
        source_file, target_file = (TextFile(path, encoding) for path in shortlist_paths)
        shortlist_pairs = read_parallel_pairs(source_file, target_file)

    bundled_lexicon: Lexicon | str | None = lexicon
    if lexicon and lexicon not in list_builtin_lexicons():
        bundled_lexicon = load_lexicon(
            lexicon,
            layout=layout,
            header=header,
            stress=stress,
            encoding=encoding,
            any_phones=any_phones,
        )

    # This imports PyTorch, which `--help` and input errors must not wait for.
    from agree_decode.export import bundle

    bundle.export(
        run_directories,
        bundle_directory,
        lexicon=bundled_lexicon,
        shortlist=shortlist_pairs,
        int8=int8,
        fp16=fp16,
        compact=compact,
        threads=threads,
    )
