"""The `train-scorer` command."""

from typing import Any, get_args

import click

from agree_decode import training
from agree_decode.cli.training_options import (
    get_command_line,
    pop_setting_overrides,
    print_settings,
    require_run_directory,
    run_options,
)
from agree_decode.runtime.bundle.scorer_manifest import ScorerContext, ScorerDirection
from agree_decode.train.presets import SCORER_PRESETS
from agree_decode.train.settings import ScorerSettings


@click.command("train-scorer")
@click.option(
    "--preset",
    type=click.Choice(list(SCORER_PRESETS)),
    help="Base settings. Default: attention, or small if --context is set.",
)
@click.option("--source", metavar="FILE", help="Tokenized sources. Optional with --context none.")
@click.option("--target", metavar="FILE", help="Targets, tokenized like the n-best lists.")
@click.option(
    "--alignment",
    metavar="FILE",
    help="Word alignments in Pharaoh format. Default: align the corpus.",
)
@click.option("--documents", metavar="FILE", help="The document id of each line.")
@click.option("--dev-source", metavar="FILE", help="Dev sources, parallel to --dev-target.")
@click.option("--dev-target", metavar="FILE", help="Dev targets. Default: 5% of the corpus.")
@click.option(
    "--context",
    type=click.Choice(get_args(ScorerContext)),
    help="The source representation that the scorer is conditioned on.",
)
@click.option(
    "--direction",
    type=click.Choice(get_args(ScorerDirection)),
    help="The order in which target words are predicted.",
)
@click.option("--init", metavar="RUN", help="Initialize from this trained language model.")
@run_options
def train_scorer(
    run_directory: str, preset: str | None, show_settings: bool, **arguments: Any
) -> None:
    """Train an RNN that scores n-best lists, and export it to RUN/bundle.

    To resume an interrupted run, repeat the command.

    \b
    Example:
      agree-decode train-scorer --source train.en --target train.sw --output scorer
    """
    overrides = pop_setting_overrides(ScorerSettings(), arguments)
    settings = training.resolve_scorer_settings(preset, overrides)
    if show_settings:
        print_settings(settings)
        return
    require_run_directory(run_directory)
    if not arguments["target"]:
        raise click.UsageError("--target (the target side of the training corpus) is required")
    training.train_scorer(run_directory, preset=settings, command=get_command_line(), **arguments)
