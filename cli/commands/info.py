"""The `info` command."""

import json
from dataclasses import asdict
from typing import Any

import click

from agree_decode.cli import options
from agree_decode.runtime import Model
from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest
from agree_decode.runtime.bundle.directory import list_builtin_models, open_bundle
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.loading import load_model_or_scorer
from agree_decode.runtime.models import DESCRIPTION_FILENAME
from agree_decode.runtime.text.tokenizer import Tokenizer

_NAME_COLUMN_WIDTH = 13


@click.command()
@options.model_option
@options.device_option
@options.report_format_option
def info(model: str, device: str, output_format: str) -> None:
    """Describe a model and the device that it would run on, and list the built-in models.

    \b
    Example:
      agree-decode info --model run/bundle
    """
    loaded_model = load_model_or_scorer(model, DeviceOptions(device))
    bundle = loaded_model.bundle
    if isinstance(loaded_model, Model):
        task_fields = _describe_agreement_model(loaded_model)
    else:
        task_fields = _describe_scorer_task(loaded_model.task)
    report = {
        "bundle": str(bundle.directory),
        "kind": bundle.manifest.KIND,
        "bytes": sum(bundle.get_path(role).stat().st_size for role in bundle.manifest.files),
        "precision": bundle.manifest.precision or "not recorded",
        "members": [asdict(member) for member in bundle.manifest.members],
        **task_fields,
        "device": str(loaded_model.placement),
        "device_reason": loaded_model.placement.reason,
    }
    descriptions = {name: _describe_builtin_model(name) for name in list_builtin_models()}
    if output_format == "json":
        report |= {"ready_models": list(descriptions), "builtin_models": descriptions}
        click.echo(json.dumps(report))
        return
    for name, value in report.items():
        click.echo(f"{name.replace('_', ' '):<{_NAME_COLUMN_WIDTH}} {_format_value(value)}")
    click.echo(f"\n{_format_builtin_models(descriptions)}")


def _describe_builtin_model(name: str) -> dict[str, Any]:
    directory = open_bundle(name, AgreementManifest).directory
    description: dict[str, Any] = json.loads((directory / DESCRIPTION_FILENAME).read_bytes())
    return description | {"bytes": sum(path.stat().st_size for path in directory.iterdir())}


def _format_builtin_models(descriptions: dict[str, dict[str, Any]]) -> str:
    row_template = "{:<16}{:<24}{:<21}{:>5}{:>14}"
    lines = [row_template.format("built-in model", "language", "phones", "MB", "word errors")]
    for name, description in descriptions.items():
        size, wer = f"{description['bytes'] / 1e6:.1f}", f"{description['wer']:.1f}%"
        lines.append(
            row_template.format(name, description["language"], description["phones"], size, wer)
        )
    return "\n".join(lines)


def _describe_agreement_model(model: Model) -> dict[str, Any]:
    manifest, task = model.bundle.manifest, model.bundle.manifest.task
    return {
        "source": _describe_tokenizer(task.source),
        "target": _describe_tokenizer(task.target),
        "lexicon": manifest.ready_lexicon or ("its own" if "lexicon" in manifest.files else None),
        "limits": asdict(task.limits),
        "defaults": asdict(model.defaults),
    }


def _describe_scorer_task(task: ScorerTask) -> dict[str, Any]:
    return {
        "context": task.context,
        "source": {"subwords" if task.source_subword_model else "words": len(task.source_words)},
        "target": {"words": len(task.target_words), "classes": len(task.class_starts)},
    }


def _describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    rules, symbol_count = tokenizer.rules, len(tokenizer.vocabulary.symbols)
    return {
        "unit": rules.unit,
        "symbols": symbol_count,
        "case": rules.case,
        "form": rules.normal_form,
    }


def _format_value(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return f"\n{'':{_NAME_COLUMN_WIDTH}} ".join(map(_format_value, value))
    return str(value)
