"""The `pronounce` command."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, get_args

import click

from agree_decode.cli import options
from agree_decode.cli.json_lines import answer_requests, get_string_field, json_lines_option
from agree_decode.cli.line_warnings import LineWarnings
from agree_decode.cli.worker_processes import LineFunction, map_line_blocks
from agree_decode.runtime import load, load_lexicon
from agree_decode.runtime.engine.batching import get_available_thread_count
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.formats.writers import format_json_line
from agree_decode.runtime.pronouncing.pronouncer import (
    DEFAULT_MODEL,
    Pronouncer,
    format_unread_parts,
)
from agree_decode.runtime.pronouncing.rendering import Alphabet
from agree_decode.runtime.pronouncing.results import Pronunciation, build_pronunciation_record

_FORMATTERS: dict[str, Callable[[Pronunciation], str]] = {
    "text": lambda result: f"{result.phones}\n",
    "words": lambda result: f"{result.normalized}\n",
    "jsonl": lambda result: format_json_line(build_pronunciation_record(result)),
}


class _FormattedLines(NamedTuple):
    output: bytes
    unread_parts: list[tuple[str, ...]]  # for each line
    has_phones: bool


@click.command()
@options.io_options
@json_lines_option
@click.option(
    "--alphabet", type=click.Choice(get_args(Alphabet)), default="arpabet", show_default=True
)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(list(_FORMATTERS)),
    default="text",
    show_default=True,
    help="text: phones. words: the normalized text. jsonl: both, with sentences and words.",
)
@options.lexicon_options
@click.option(
    "--model",
    "-m",
    default=DEFAULT_MODEL,
    show_default=True,
    metavar="BUNDLE|NAME",
    help="It must output ARPAbet with stress.",
)
@click.option("--strict", is_flag=True, help="Exit at the first line with unreadable text.")
@click.option(
    "--skip-unread",
    is_flag=True,
    help="Pronounce the rest of a line that has unreadable text, instead of rejecting the line.",
)
@options.device_options
def pronounce(
    input_path: str,
    output_path: str,
    encoding: Encoding,
    json_lines: bool,
    alphabet: Alphabet,
    output_format: str,
    lexicon_paths: tuple[str, ...],
    model: str,
    strict: bool,
    skip_unread: bool,
    device: str,
    threads: int | None,
    batch_size: int | None,
    **layout: Any,
) -> None:
    """Convert each line of English text to a line of phones.

    \b
    Examples:
      echo 'Dr. Lee paid $3.50 on May 5.' | agree-decode pronounce --alphabet ipa
      agree-decode pronounce --input book.txt --lexicon names.dict --format jsonl
    """
    options.validate_output_path(output_path, input_path, *lexicon_paths)
    create_pronouncer = partial(
        Pronouncer,
        alphabet=alphabet,
        lexicon=[load_lexicon(path, encoding=encoding, **layout) for path in lexicon_paths],
        on_unread="skip" if skip_unread else "refuse",
    )
    pronouncer = create_pronouncer(
        load(model, device=device, threads=threads, batch_size=batch_size)
    )
    input_file = TextFile(input_path, encoding)
    if json_lines:
        answer_requests(
            input_file,
            output_path,
            lambda request: get_string_field(request, "text"),
            lambda texts: map(build_pronunciation_record, pronouncer.pronounce_iter(texts)),
        )
        return

    def create_worker_function() -> LineFunction[_FormattedLines]:
        worker_model = load(model, device="cpu", threads=1, batch_size=batch_size)
        return partial(_format_lines, create_pronouncer(worker_model), output_format)

    formatted_parts = map_line_blocks(
        input_file,
        partial(_format_lines, pronouncer, output_format),
        create_worker_function,
        (threads or get_available_thread_count()) if device in ("auto", "cpu") else 1,
    )
    warnings = LineWarnings(input_file)
    line_number = 0
    has_unread_text = has_phones = False
    with open_output(output_path) as stream, closing(formatted_parts):
        for part in formatted_parts:
            for unread in part.unread_parts:
                line_number += 1
                if not unread:
                    continue
                has_unread_text, message = True, format_unread_parts(unread)
                if strict:
                    raise input_file.make_error(line_number, message)
                if skip_unread:
                    warnings.add(line_number, message)
                else:
                    click.echo(f"Error: {input_file}:{line_number}: {message}", err=True)
            has_phones = has_phones or part.has_phones
            stream.write(part.output)
            stream.flush()
        if has_unread_text and not has_phones:
            options.protect_existing_output(output_path)
    warnings.close()
    if has_unread_text and not skip_unread:
        raise click.ClickException(
            "some lines have no output; --skip-unread reads the rest of them"
        )


def _format_lines(
    pronouncer: Pronouncer, output_format: str, lines: Sequence[str]
) -> _FormattedLines:
    results = pronouncer.pronounce(lines)
    return _FormattedLines(
        "".join(map(_FORMATTERS[output_format], results)).encode(),
        [result.unread for result in results],
        any(result.phones for result in results),
    )
