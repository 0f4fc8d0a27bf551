"""The `train` command."""

from typing import Any

import click

from agree_decode import training
from agree_decode.cli import options
from agree_decode.cli.training_options import (
    get_command_line,
    pop_setting_overrides,
    print_settings,
    require_run_directory,
    run_options,
)
from agree_decode.train.presets import PRESETS
from agree_decode.train.settings import Settings


@click.command()
@click.option(
    "--preset", type=click.Choice(list(PRESETS)), help="Base settings. Default: g2p-small."
)
@click.option("--init", metavar="RUN", help="Fine-tune this run, starting from its settings.")
@click.option(
    "--train", "data", metavar="FILE", help="source<TAB>target lines, a lexicon, CSV or NEWS XML."
)
@click.option("--source", metavar="FILE", help="Training sources, as an alternative to --train.")
@click.option("--target", metavar="FILE", help="Training targets, parallel to --source.")
@click.option("--dev", metavar="FILE", help="Dev set. Default: 5% of the training sources.")
@click.option("--dev-source", metavar="FILE", help="Dev sources, as an alternative to --dev.")
@click.option("--dev-target", metavar="FILE", help="Dev targets, parallel to --dev-source.")
@click.option("--swap", is_flag=True, help="Train the inverse task, from targets to sources.")
@click.option("--join-characters", is_flag=True, help="Remove the spaces between characters.")
@click.option(
    "--direction",
    type=click.Choice(["l2r", "r2l", "both"]),
    help="The directions to train. Default: both.",
)
@click.option("--ensemble", type=int, help="Number of networks for each direction.")
@options.make_layout_options("--train and --dev")
@run_options
def train(run_directory: str, preset: str | None, show_settings: bool, **arguments: Any) -> None:
    """Train an agreement model, and export it to RUN/bundle.

    To resume an interrupted run, repeat the command.

    \b
    Examples:
      agree-decode train --train train.tsv --dev dev.tsv --output run
      agree-decode train --preset mt --source train.de --target train.en \\
          --output run --max-minutes 60 --set dropout=0.3
    """
    overrides = pop_setting_overrides(Settings(), arguments)
    settings = training.resolve_agreement_settings(preset, arguments["init"], overrides)
    if show_settings:
        print_settings(settings)
        return
    require_run_directory(run_directory)
    training.train(run_directory, preset=settings, command=get_command_line(), **arguments)
