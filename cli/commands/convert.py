"""The `convert` command."""

from pathlib import Path

import click


@click.command()
@click.argument("name", metavar="NAME[@REVISION]|DIRECTORY")
@click.option(
    "--output",
    "-o",
    "output_directory",
    required=True,
    type=Path,
    metavar="DIRECTORY",
    help="A new or empty directory.",
)
def convert(name: str, output_directory: Path) -> None:
    """Convert a Hugging Face model to ONNX, for `--model pretrained:DIRECTORY`.

    The model is a causal language model or an encoder-decoder model.

    \b
    Example:
      agree-decode convert distilbert/distilgpt2 --output distilgpt2
    """
    # This imports PyTorch and transformers, which `--help` must not wait for.
    from agree_decode.export.pretrained import convert_pretrained

    convert_pretrained(name, output_directory)
