"""The `serve` command."""

import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from agree_decode.cli import options
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.formats.files import Encoding

_SHUTDOWN_TIMEOUT_SECONDS = 60
_CONNECTIONS_PER_QUEUED_REQUEST = 4  # one queue for each endpoint


def _make_limit_option[Command: Callable[..., Any]](
    name: str, default: int, description: str
) -> Callable[[Command], Command]:
    return click.option(
        name, type=click.IntRange(min=1), default=default, show_default=True, help=description
    )


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
@click.option(
    "--model",
    "-m",
    "model_specs",
    multiple=True,
    metavar="[NAME=]BUNDLE",
    help="A model for /decode and /score, beside the built-in ones. Repeatable; the first is "
    "the default.",
)
@click.option("--weights", "weights_path", metavar="FILE", help="Feature weights for /rerank.")
@click.option(
    "--feature",
    "feature_specs",
    multiple=True,
    metavar="[NAME=]FEATURE",
    help="A feature that /rerank adds, as in `rerank --model`. Repeatable.",
)
@click.option(
    "--lexicon",
    "lexicon_paths",
    multiple=True,
    metavar="FILE",
    help="A lexicon for /pronounce. Repeatable.",
)
@options.encoding_option
@_make_limit_option("--max-request-bytes", 1 << 20, "The size limit of a request's body.")
@_make_limit_option("--max-inputs", 1000, "The number of inputs that one request may have.")
@_make_limit_option("--max-beam-size", 100, "The limit of a request's beam_size and n_best.")
@_make_limit_option("--max-queue", 256, "The number of requests that may wait at an endpoint.")
@click.option("--no-batching", is_flag=True, help="Run one request at a time, for comparison.")
@options.device_options
def serve(
    host: str,
    port: int,
    model_specs: tuple[str, ...],
    weights_path: str | None,
    feature_specs: tuple[str, ...],
    lexicon_paths: tuple[str, ...],
    encoding: Encoding,
    no_batching: bool,
    device: str,
    threads: int | None,
    batch_size: int | None,
    **limits: int,
) -> None:
    """Serve /decode, /score, /pronounce and /rerank over HTTP.

    Concurrent requests are batched. There is no authentication.

    \b
    Example:
      agree-decode serve &
      curl --json '{"sources": ["tomato"]}' http://127.0.0.1:8000/decode
    """
    # The `serve` extra is imported here, so that `--help` works without it.
    import uvicorn

    from agree_decode.cli.nbest_requests import create_rerank_function
    from agree_decode.cli.server.app import create_app
    from agree_decode.cli.server.service import ServerLimits, Service
    from agree_decode.runtime import load, load_lexicon

    if feature_specs and not weights_path:
        raise click.UsageError("--feature requires --weights: run `tune`")
    models = {
        name: load(path, device=device, threads=threads, batch_size=batch_size)
        for name, path in _collect_model_paths(model_specs).items()
    }
    rerank_lists = None
    if weights_path:
        device_options = DeviceOptions(device, threads, batch_size)
        rerank_lists = create_rerank_function(feature_specs, weights_path, encoding, device_options)
    lexicons = [load_lexicon(path, encoding=encoding) for path in lexicon_paths]
    service = Service(models, ServerLimits(**limits), lexicons, rerank_lists)
    config = uvicorn.Config(
        create_app(service, is_batching=not no_batching),
        host=host,
        port=port,
        access_log=False,
        limit_concurrency=max(64, _CONNECTIONS_PER_QUEUED_REQUEST * service.limits.max_queue),
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises SIGTERM again after its shutdown. This handler makes the exit status 0.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run()


def _collect_model_paths(model_specs: tuple[str, ...]) -> dict[str, str]:
    """Map names to bundles: those of `model_specs` first, then the built-in models."""
    from agree_decode.cli.nbest_inputs import split_named_spec
    from agree_decode.runtime.bundle.directory import DEFAULT_MODEL, list_builtin_models

    builtin_names = [DEFAULT_MODEL, *list_builtin_models()]
    path_by_name: dict[str, str] = {}
    for name, path in map(split_named_spec, model_specs):
        name = name or Path(path).resolve().name
        if name in path_by_name or (name in builtin_names and name != path):
            raise click.UsageError(f"two models are named {name}: use --model NAME={path}")
        path_by_name[name] = path
    return path_by_name | {name: name for name in builtin_names}
