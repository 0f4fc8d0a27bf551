"""The options that `train` and `train-scorer` share."""

import sys
import tomllib
from dataclasses import asdict
from typing import Any

import click
from click.core import ParameterSource

from agree_decode.cli import options
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.formats.files import TextFile
from agree_decode.train.settings import TrainingSettings, parse_setting


def _load_config(context: click.Context, _: click.Parameter, path: str | None) -> dict[str, Any]:
    """Make a TOML file's options the command's defaults, and return its `settings` table."""
    if path is None:
        return {}
    try:
        config = tomllib.loads("\n".join(TextFile(path).lines()))
    except tomllib.TOMLDecodeError as error:
        raise OptionError(f"{path}: invalid TOML: {error}") from error
    settings = config.pop("settings", {})
    if not isinstance(settings, dict):
        raise OptionError(f"{path}: settings must be a table, not {settings!r}")
    parameters = {
        flag.removeprefix("--"): parameter
        for parameter in context.command.params
        for flag in parameter.opts
        if flag.startswith("--") and flag not in ("--config", "--set")
    }
    context.default_map = {}
    for key, value in config.items():
        if (parameter := parameters.get(key.replace("_", "-"))) is None:
            raise OptionError(f"{path}: there is no option --{key}: settings go under [settings]")
        values = value if parameter.multiple and isinstance(value, list) else [value]
        if any(isinstance(item, list | dict) for item in values):
            raise OptionError(f"{path}: {key} must be a single value, not {value!r}")
        texts = list(map(str, values))
        context.default_map[str(parameter.name)] = texts if parameter.multiple else texts[0]
    return {name.replace("-", "_"): value for name, value in settings.items()}


run_options = options.combine_options(
    click.option(
        "--config",
        "config_settings",
        metavar="FILE",
        is_eager=True,
        callback=_load_config,
        help="A TOML file of options, with a [settings] table. The command line overrides it.",
    ),
    click.option(
        "--output", "-o", "run_directory", default="", metavar="RUN", help="The run directory."
    ),
    click.option("--max-minutes", type=float, help="Time budget for the whole run."),
    click.option("--seed", type=int, help="Random seed."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="NAME=VALUE",
        help="Override a setting. Repeatable.",
    ),
    click.option("--show-settings", is_flag=True, help="Print every setting, and exit."),
    options.encoding_option,
    options.device_options,
    click.option(
        "--mixed-precision/--full-precision",
        default=None,
        help="Default: mixed precision on CUDA, full precision on a CPU.",
    ),
)


def pop_setting_overrides(
    default_settings: TrainingSettings, arguments: dict[str, Any]
) -> dict[str, Any]:
    """Remove the settings from a command's `arguments`, and return those that are set.

    In increasing precedence: --config, --set, and a setting's dedicated option, such as --seed.
    """
    overrides = dict(arguments.pop("config_settings"))
    option_values = options.get_explicit_options(
        {name: arguments.pop(name) for name in asdict(default_settings) if name in arguments}
    )
    assigned_values = dict(
        parse_setting(default_settings, assignment) for assignment in arguments.pop("assignments")
    )
    get_source = click.get_current_context().get_parameter_source
    command_line_values = {
        name: value
        for name, value in option_values.items()
        if get_source(name) is ParameterSource.COMMANDLINE
    }
    return {**overrides, **option_values, **assigned_values, **command_line_values}


def get_command_line() -> list[str]:
    return ["agree-decode", *sys.argv[1:]]


def print_settings(settings: TrainingSettings) -> None:
    click.echo("\n".join(f"{name}={value}" for name, value in asdict(settings).items()))


def require_run_directory(run_directory: str) -> None:
    if not run_directory:
        raise click.UsageError("--output (the run directory) is required")
