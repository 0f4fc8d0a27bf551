"""The options of `evaluate`, `tune` and `rerank` that define a metric."""

from collections.abc import Callable
from typing import Any

import click

from agree_decode.cli.options import combine_options


def make_text_options[Command: Callable[..., Any]](tokenize: str) -> Callable[[Command], Command]:
    return combine_options(
        click.option(
            "--tokenize",
            type=click.Choice(["13a", "none", "intl", "char", "zh", "ja-mecab", "ko-mecab"]),
            default=tokenize,
            show_default=True,
            help="The sacreBLEU tokenizer for BLEU.",
        ),
        click.option(
            "--join-subwords", is_flag=True, help="Merge BPE (@@) and SentencePiece (▁) subwords."
        ),
        click.option("--lowercase", is_flag=True, help="Ignore case in the metric."),
    )


reference_options = combine_options(
    click.option(
        "--reference",
        "reference_paths",
        multiple=True,
        metavar="FILE",
        help="References, one line for each sentence id. Repeatable.",
    ),
    click.option(
        "--metric",
        type=click.Choice(["bleu", "chrf", "acc"]),
        default="bleu",
        show_default=True,
        help="The metric to compute against the references.",
    ),
    make_text_options("none"),
)


def describe_metric(metric: str, tokenize: str) -> str:
    """Return a note for a score that `evaluate` would not reproduce with its default tokenizer."""
    if metric != "bleu" or tokenize == "13a":
        return ""
    return f" (with --tokenize {tokenize}; `evaluate` defaults to 13a)"
