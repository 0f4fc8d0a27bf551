"""The entry point: imports each command lazily, and reports each error in one line."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from importlib import import_module
from types import FrameType

import click

import agree_decode

_COMMAND_NAMES = (
    "pronounce",
    "decode",
    "score",
    "evaluate",
    "train",
    "export",
    "train-scorer",
    "align",
    "rescore",
    "tune",
    "rerank",
    "convert",
    "generate",
    "analyze",
    "serve",
    "info",
)
_TRAINING_MODULES = (
    "filelock",
    "onnx",
    "safetensors",
    "sklearn",
    "tensorboardX",
    "thot",
    "threadpoolctl",
    "torch",
    "tqdm",
)
_EXTRA_BY_MODULE = {
    "matplotlib": "plot",
    **dict.fromkeys(("fastapi", "prometheus_client", "pydantic", "starlette", "uvicorn"), "serve"),
    "onnxscript": "convert",
    "transformers": "convert",
    "sacremoses": "pretrained",
    "huggingface_hub": "pretrained",
    "tokenizers": "pretrained",
    **dict.fromkeys(_TRAINING_MODULES, "train"),
}


class _LazyCommandGroup(click.Group):
    """Imports only the invoked command's module, to keep the start-up time low."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_NAMES:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"agree_decode.cli.commands.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        from agree_decode.runtime.errors import AgreeDecodeError

        try:
            return super().invoke(ctx)
        except AgreeDecodeError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click exits without a message
        except OSError as error:
            location = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{location}{error.strerror or error}") from error
        except ModuleNotFoundError as error:
            if (extra := _EXTRA_BY_MODULE.get(str(error.name).partition(".")[0])) is None:
                raise
            hint = f'in a clone of agree-decode, run: pip install ".[{extra}]"'
            raise click.ClickException(f"this command requires {error.name}: {hint}") from error
        except MemoryError as error:
            raise click.ClickException("out of memory") from error
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # On a terminal, the current line may hold a progress bar.
        erase_line = "\r\x1b[K" if sys.stderr and sys.stderr.isatty() else ""
        click.echo(f"{erase_line}{prefix}{record.getMessage()}", err=True)


@click.group(cls=_LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(agree_decode.__version__)
def cli() -> None:
    """Beam search, agreement search and n-best reranking with RNNs, on onnxruntime.

    \b
    Example:
      echo 'Hello, world!' | agree-decode pronounce
      echo tomato | agree-decode decode
    """


def main() -> None:
    # NumPy does no large matrix products here, and idle OpenBLAS threads would busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and parsing allocate many objects but few reference cycles, so collect rarely.
    gc.set_threshold(200_000)
    atexit.register(_skip_final_collection)
    # A thread that returns from onnxruntime must reacquire the GIL quickly.
    sys.setswitchinterval(0.0001)
    for stream_name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, stream_name), io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("agree_decode")
    logger.addHandler(_StderrHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    signal.signal(signal.SIGTERM, _exit_on_signal)
    cli(prog_name="agree-decode")


def _skip_final_collection() -> None:
    """It would only traverse what the exit frees, but PyTorch's extensions then report leaks."""
    if "torch" not in sys.modules:
        gc.freeze()


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
    """Raise `SystemExit`, so that `finally` blocks save checkpoints and remove partial files."""
    raise SystemExit(128 + signal_number)
