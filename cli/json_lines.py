"""The `--json-lines` protocol of the co-process commands: one response for each request line."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from agree_decode.cli.options import protect_existing_output
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.output_files import open_output
from agree_decode.runtime.formats.writers import format_json_line

type Record = dict[str, Any]
type BatchFunction[ItemT] = Callable[[Sequence[ItemT]], Iterable[Record]]

json_lines_option = click.option(
    "--json-lines",
    is_flag=True,
    help="Read one JSON request on each line, and write one JSON response with the same id.",
)


def get_string_field(request: Record, name: str) -> str:
    """Return `request[name]`, or raise `InputError` if it is missing or not a string."""
    if not isinstance(value := request.get(name), str):
        raise InputError(f'"{name}" must be a string, not {json.dumps(value):.60}')
    return value


def process_batch[ItemT](
    process_items: BatchFunction[ItemT], items: Sequence[ItemT]
) -> list[Record]:
    """Return one record for each item. An invalid item gets an `error`, and affects no other."""
    try:
        return list(process_items(items))
    except InputError as error:
        if len(items) == 1:
            return [{"error": str(error)}]
    middle = len(items) // 2
    halves = items[:middle], items[middle:]
    return [record for half in halves if half for record in process_batch(process_items, half)]


def answer_requests[ItemT](
    input_file: TextFile,
    output_path: str,
    parse_request: Callable[[Record], ItemT],
    process_items: BatchFunction[ItemT],
) -> None:
    """Write a response for each request line, and exit with status 1 if any has an `error`.

    The lines that have arrived form one batch, so a parent process that waits is answered at once.
    `parse_request` and `process_items` raise `InputError` for an invalid request.
    """
    line_number = response_count = error_count = 0
    with open_output(output_path) as stream:
        for lines in input_file.read_blocks():
            responses: list[Record] = []
            items, valid_responses = [], []
            for line in lines:
                line_number += 1
                if not line.strip():
                    continue
                response: Record = {"id": None}
                responses.append(response)
                try:
                    request = _parse_json_object(line)
                    response["id"] = request.get("id")
                    items.append(parse_request(request))
                    valid_responses.append(response)
                except InputError as error:
                    response["error"] = str(input_file.make_error(line_number, str(error)))
            records = process_batch(process_items, items)
            for response, record in zip(valid_responses, records, strict=True):
                response |= record
            response_count += len(responses)
            errors = [response["error"] for response in responses if "error" in response]
            if errors and not error_count:
                click.echo(f"Error: {errors[0]}", err=True)
            error_count += len(errors)
            stream.write("".join(map(format_json_line, responses)).encode())
            stream.flush()
        if 0 < error_count == response_count:
            protect_existing_output(output_path)
    if error_count:
        raise click.ClickException(
            f"{error_count} of the responses have an error, of which the first is above"
        )


def _parse_json_object(line: str) -> Record:
    try:
        request = json.loads(line)
        # Python's parser accepts NaN, infinity and unpaired surrogates, which no response can hold.
        json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid JSON: {error}") from error
    if not isinstance(request, dict):
        raise InputError(f"a request must be a JSON object, not {line:.60}")
    return request
