"""The `align` command."""

import click

from agree_decode.cli import options
from agree_decode.runtime.formats.corpus import iter_segments
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.formats.pharaoh import format_links
from agree_decode.train.interned_texts import TextInterner, iter_blocks_with_progress
from agree_decode.train.word_alignment import iter_alignments


@click.command()
@click.option("--source", "source_path", required=True, metavar="FILE", help="Source sentences.")
@click.option("--target", "target_path", required=True, metavar="FILE", help="Target sentences.")
@options.output_option
@options.encoding_option
@options.threads_option
def align(
    source_path: str, target_path: str, output_path: str, encoding: Encoding, threads: int | None
) -> None:
    """Align the words of tokenized parallel text, with grow-diag-final.

    \b
    Example:
      agree-decode align --source train.en --target train.sw --output train.align
    """
    options.validate_output_path(output_path, source_path, target_path)
    segments = iter_segments(TextFile(target_path, encoding), TextFile(source_path, encoding))
    sources, targets = TextInterner(), TextInterner()
    for block in iter_blocks_with_progress(segments):
        sources.add_texts([segment.source for segment in block])
        targets.add_texts([segment.target for segment in block])
    with open_output(output_path) as stream:
        alignments = iter_alignments(sources.build_texts(), targets.build_texts(), threads)
        stream.writelines(f"{format_links(links)}\n".encode() for links in alignments)
