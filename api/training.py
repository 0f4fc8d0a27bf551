"""Training from input files to a bundle. The `train` and `train-scorer` commands call these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from agree_decode.runtime.errors import OptionError, TrainingError
from agree_decode.runtime.formats.corpus import iter_pairs, iter_segments, zip_lines
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import Layout, LayoutName
from agree_decode.runtime.text.stress import Stress
from agree_decode.runtime.validation import validate_text_pairs
from agree_decode.train.loop.provenance import Provenance
from agree_decode.train.presets import PRESETS, SCORER_PRESETS
from agree_decode.train.settings import (
    ScorerSettings,
    Settings,
    TrainingSettings,
    validate_setting_name,
)

type FilePath = str | PathLike[str]
type PairData = FilePath | Iterable[tuple[str, str]]

_TRAIN_PARAMETERS = "data (--train), or both source (--source) and target (--target)"
_DEV_PARAMETERS = "dev (--dev), or both dev_source (--dev-source) and dev_target (--dev-target)"


def train(
    output: FilePath,
    data: PairData | None = None,
    dev: PairData | None = None,
    *,
    source: FilePath | None = None,
    target: FilePath | None = None,
    dev_source: FilePath | None = None,
    dev_target: FilePath | None = None,
    preset: str | Settings | None = None,
    init: FilePath | None = None,
    swap: bool = False,
    join_characters: bool = False,
    layout: LayoutName = "auto",
    header: bool | None = None,
    stress: Stress | None = None,
    encoding: Encoding = "utf-8",
    device: str = "auto",
    threads: int | None = None,
    mixed_precision: bool | None = None,
    command: Sequence[str] | None = None,
    **settings: Any,
) -> Path:
    """Train an agreement model and export it. Repeating the call resumes an interrupted run.

    Args:
        output: The run directory, which is created if it does not exist.
        data: The training data: a file of pairs, or an iterable of (source, target) pairs.
        dev: The dev data, in either form of `data`. Without dev data, 5% of the training sources,
            at most 2,000, are held out.
        source: A file with one training source per line. With `target`, it replaces `data`.
        target: A file with the target of each line of `source`.
        dev_source: A file with one dev source per line. With `dev_target`, it replaces `dev`.
        dev_target: A file with the target of each line of `dev_source`.
        preset: A key of `PRESETS`, or a `Settings` object. None selects `g2p-small` or, with
            `init`, the settings of that run.
        init: The directory of a trained run to fine-tune. Unless `preset` is a `Settings` object,
            the run's text rules and network sizes are inherited, and the learning rates are
            divided by 4, unless that run was itself fine-tuned.
        swap: Whether to exchange sources and targets, to learn the inverse task.
        join_characters: Whether to remove all spaces from each side whose unit is `characters`,
            for data that is written as `k a t`.
        layout: The file layout of `data` and `dev`. `auto` infers it.
        header: Whether those files begin with a row of column names. None infers it.
        stress: `drop` removes stress marks from the targets; `keep` and None retain them.
        encoding: The text encoding of the input files.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. `auto` uses CUDA if PyTorch finds a GPU.
        threads: The number of CPU threads. None uses all available cores.
        mixed_precision: Whether to compute in 16 bits. None enables it on CUDA only.
        command: A command line to record in `run.json`.
        **settings: Fields of `Settings` that override the preset, such as `max_minutes=10`.

    Returns:
        The bundle directory, `output/bundle`, which `load` opens.

    Raises:
        OptionError: A preset or setting is unknown or invalid, or the data is not given as exactly
            one of pairs and parallel files.
        InputError: An input file is malformed, the data has too few valid pairs, or it is not
            segmented as `source_unit` and `target_unit` require.
        TypeError: An item of `data` or `dev` is not a pair of strings.
        DeviceError: `device` is unavailable.
        TrainingError: `output` is locked or contains a different run, `init` is incompatible, the
            loss diverged, or the dev errors stayed above 95%.
        ExportError: The exported graphs do not reproduce PyTorch's scores.
        OSError: A file cannot be read or written.
    """
    run_settings = resolve_agreement_settings(preset, init, settings)
    first_column_unit = run_settings.target_unit if swap else run_settings.source_unit
    file_layout = Layout(layout, header, stress, single_words=first_column_unit == "characters")

    def load_pairs(
        pair_data: PairData | None,
        source_path: FilePath | None,
        target_path: FilePath | None,
        parameter_names: str,
    ) -> Iterator[tuple[str, str]]:
        text_pairs: Iterable[tuple[str, ...]]
        if pair_data is None and source_path and target_path:
            text_pairs = zip_lines(TextFile(source_path, encoding), TextFile(target_path, encoding))
        elif pair_data is None or source_path or target_path:
            raise OptionError(f"pass either {parameter_names}")
        elif isinstance(pair_data, str | PathLike):
            text_pairs = iter_pairs(TextFile(pair_data, encoding), file_layout)
        else:
            text_pairs = validate_text_pairs(pair_data)
        pairs = ((first, file_layout.normalize_target(second)) for first, second in text_pairs)
        if swap:
            pairs = ((second, first) for first, second in pairs)
        if join_characters:
            source_unit, target_unit = run_settings.source_unit, run_settings.target_unit
            pairs = (
                (_join_characters(first, source_unit), _join_characters(second, target_unit))
                for first, second in pairs
            )
        return _prefetch_first(pairs)

    train_pairs = load_pairs(data, source, target, _TRAIN_PARAMETERS)
    dev_pairs = None
    if dev is not None or dev_source or dev_target:
        dev_pairs = list(load_pairs(dev, dev_source, dev_target, _DEV_PARAMETERS))

    inputs = {
        "data": data,
        "source": source,
        "target": target,
        "dev": dev,
        "dev_source": dev_source,
        "dev_target": dev_target,
    }
    read_options = {
        "layout": [layout, header, stress],
        "swap": swap,
        "join_characters": join_characters,
    }
    provenance = _build_provenance(inputs, encoding, read_options, command)

    from agree_decode.train.agreement import run as agreement_run

    run = agreement_run.train(
        output,
        run_settings,
        train_pairs,
        dev_pairs,
        init=init,
        device=device,
        threads=threads,
        mixed_precision=mixed_precision,
        provenance=provenance,
    )
    if failure := run.find_failure():
        raise TrainingError(failure)
    return _export_run(output, threads)


def train_scorer(
    output: FilePath,
    *,
    target: FilePath,
    source: FilePath | None = None,
    alignment: FilePath | None = None,
    documents: FilePath | None = None,
    dev_source: FilePath | None = None,
    dev_target: FilePath | None = None,
    preset: str | ScorerSettings | None = None,
    init: FilePath | None = None,
    encoding: Encoding = "utf-8",
    device: str = "auto",
    threads: int | None = None,
    mixed_precision: bool | None = None,
    command: Sequence[str] | None = None,
    **settings: Any,
) -> Path:
    """Train a scorer of n-best lists and export it. Repeating the call resumes an interrupted run.

    Args:
        output: The run directory, which is created if it does not exist.
        target: A file with one target sentence per line, tokenized like the n-best lists.
        source: A file with the tokenized source of each line of `target`. Required unless the
            context is `none`.
        alignment: A file with each line's word alignment in Pharaoh format, for the `less-one`
            context. None aligns the corpus with fast_align.
        documents: A file with each line's document id. The hidden state is carried across the
            sentences of a document, except with the `attention` context.
        dev_source: The sources of `dev_target`.
        dev_target: A file of dev targets. None holds out 5% of the corpus.
        preset: A key of `SCORER_PRESETS`, or a `ScorerSettings` object. None selects `attention`
            or, if `settings` has another `context`, `small`.
        init: The run directory of a trained language model that supplies the initial weights. It
            must have the same direction, cell, sizes and target vocabulary.
        encoding: The text encoding of the input files.
        device: `auto`, `cpu`, `cuda` or `cuda:N`. `auto` uses CUDA if PyTorch finds a GPU.
        threads: The number of CPU threads. None uses all available cores.
        mixed_precision: Whether to compute in 16 bits. None enables it on CUDA only.
        command: A command line to record in `run.json`.
        **settings: Fields of `ScorerSettings` that override the preset, such as
            `context="less-one"`.

    Returns:
        The bundle directory, `output/bundle`, which `load_scorer` opens.

    Raises:
        OptionError: A preset or setting is unknown or invalid, or a required file is None.
        InputError: An input file is malformed, the files differ in line count, or the corpus has
            too few valid sentences.
        DeviceError: `device` is unavailable.
        TrainingError: `output` is locked or contains a different run, `init` is incompatible, or
            the loss diverged.
        ExportError: The exported graphs do not reproduce PyTorch's scores.
        OSError: A file cannot be read or written.
    """
    run_settings = resolve_scorer_settings(preset, settings)
    if dev_source and not dev_target:
        raise OptionError(
            f"dev_source={str(dev_source)!r} requires dev_target (--dev-target), which is None"
        )
    context = run_settings.context
    if context != "none" and not source:
        raise OptionError(f"context={context!r} requires source (--source), which is None")
    if context != "none" and dev_target and not dev_source:
        raise OptionError(
            f"context={context!r} with dev_target={str(dev_target)!r} requires dev_source "
            "(--dev-source), which is None"
        )

    def to_text_file(path: FilePath | None) -> TextFile | None:
        return TextFile(path, encoding) if path else None

    train_segments = iter_segments(
        TextFile(target, encoding),
        source=to_text_file(source),
        alignment=to_text_file(alignment),
        documents=to_text_file(documents),
    )
    train_segments = _prefetch_first(train_segments)
    dev_segments = None
    if dev_target:
        dev_segments = list(iter_segments(TextFile(dev_target, encoding), to_text_file(dev_source)))
    inputs = {
        "source": source,
        "target": target,
        "alignment": alignment,
        "documents": documents,
        "dev_source": dev_source,
        "dev_target": dev_target,
    }
    provenance = _build_provenance(inputs, encoding, {}, command)

    from agree_decode.train.scorer import run as scorer_run

    scorer_run.train_scorer(
        output,
        run_settings,
        train_segments,
        dev_segments,
        init=init,
        device=device,
        threads=threads,
        mixed_precision=mixed_precision,
        provenance=provenance,
    )
    return _export_run(output, threads)


def resolve_agreement_settings(
    preset: str | Settings | None, init: FilePath | None, overrides: Mapping[str, Any]
) -> Settings:
    """Combine `preset`, the settings inherited from the run `init`, and `overrides`."""
    settings = _get_preset(PRESETS, preset or "g2p-small")
    if init and not isinstance(preset, Settings):
        from agree_decode.train.agreement.fine_tuning import derive_fine_tuning_settings
        from agree_decode.train.agreement.run import AgreementRun

        initial_run = AgreementRun.open(init)
        settings = derive_fine_tuning_settings(
            initial_run.settings, settings if preset else None, is_fine_tuned=initial_run.fine_tuned
        )
    return _apply_overrides(settings, overrides)


def resolve_scorer_settings(
    preset: str | ScorerSettings | None, overrides: Mapping[str, Any]
) -> ScorerSettings:
    """Apply `overrides` to `preset`, whose default depends on the overridden context."""
    uses_attention = overrides.get("context", "attention") == "attention"
    default_preset = "attention" if uses_attention else "small"
    return _apply_overrides(_get_preset(SCORER_PRESETS, preset or default_preset), overrides)


def _get_preset[SettingsT: TrainingSettings](
    presets: Mapping[str, SettingsT], preset: str | SettingsT
) -> SettingsT:
    if not isinstance(preset, str):
        return preset
    if preset not in presets:
        raise OptionError(f"preset must be one of {', '.join(presets)}, not {preset!r}")
    return presets[preset]


def _apply_overrides[SettingsT: TrainingSettings](
    settings: SettingsT, overrides: Mapping[str, Any]
) -> SettingsT:
    for name in overrides:
        validate_setting_name(settings, name)
    return replace(settings, **overrides)


def _join_characters(text: str, unit: str) -> str:
    return "".join(text.split()) if unit == "characters" else text


def _prefetch_first[ItemT](items: Iterator[ItemT]) -> Iterator[ItemT]:
    """Read one item now, so that an unreadable file is reported before PyTorch is imported."""
    return chain(list(islice(items, 1)), items)


def _build_provenance(
    inputs: Mapping[str, PairData | None],
    encoding: Encoding,
    read_options: Mapping[str, Any],
    command: Sequence[str] | None,
) -> Provenance:
    input_paths = {
        name: value if isinstance(value, str | PathLike) else None
        for name, value in inputs.items()
        if value is not None
    }
    encodings = encoding if isinstance(encoding, str) else dict(encoding)
    return Provenance(input_paths, {**read_options, "encoding": encodings}, command)


def _export_run(run_directory: FilePath, threads: int | None) -> Path:
    from agree_decode.export.run_bundle import update_run_bundle
    from agree_decode.train.group import is_leader
    from agree_decode.train.loop.run_directory import BUNDLE_DIRECTORY_NAME

    bundle_directory = Path(run_directory, BUNDLE_DIRECTORY_NAME)
    if is_leader():
        update_run_bundle(Path(run_directory), bundle_directory, threads)
    return bundle_directory
