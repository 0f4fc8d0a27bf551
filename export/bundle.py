"""Exports training runs as a verified bundle."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import torch

from agree_decode.export.agreement import export_ensemble
from agree_decode.export.scorer import export_scorer
from agree_decode.export.staging import open_staging_area
from agree_decode.runtime.bundle.directory import read_stored_files
from agree_decode.runtime.bundle.manifest import Precision
from agree_decode.runtime.errors import ExportError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.formats.output_files import validate_not_input
from agree_decode.runtime.lexicon.user import LexiconLike
from agree_decode.runtime.validation import validate_iterable
from agree_decode.train.agreement.run import AgreementRun
from agree_decode.train.loop.run_directory import open_run
from agree_decode.train.scorer.run import ScorerRun

_logger = logging.getLogger("agree_decode")


def export(
    runs: Sequence[str | PathLike[str]],
    output: str | PathLike[str],
    *,
    lexicon: LexiconLike | None = None,
    shortlist: Sequence[Pair] | None = None,
    int8: bool = False,
    fp16: bool = False,
    compact: bool = False,
    threads: int | None = None,
) -> float:
    """Export training runs as one ONNX bundle, and verify its scores against PyTorch.

    Several agreement runs become one ensemble, with the length limits and search defaults of
    the first run.

    Args:
        runs: Run directories: one or more agreement runs, or exactly one scorer run.
        output: The bundle directory. An existing bundle is replaced only after the new one
            has passed verification.
        lexicon: A lexicon for the bundle to look words up in: a `Lexicon`, a file path, or the
            name of a built-in lexicon. For agreement runs only.
        shortlist: (source, target) pairs from which to learn a lexical shortlist. It requires
            over 1,024 target symbols, and excludes `int8`. For agreement runs only.
        int8: Quantize the output layer to 8-bit integers, for the CPU. It requires over 1,024
            target symbols. For agreement runs only.
        fp16: Store weights and states as float16, for a GPU.
        compact: Store weights as float16, but compute in float32.
        threads: The number of CPU threads that decode the dev set when search defaults are
            tuned. None uses all available cores.

    Returns:
        The largest absolute difference between a token's log-probability in the bundle and in
        PyTorch, on the verification examples.

    Raises:
        ExportError: More than one of `int8`, `fp16` and `compact` is set; an option does not
            apply to the runs; the runs have different vocabularies or text rules; `output`
            contains another program's `manifest.json`; or verification fails.
        TrainingError: A directory in `runs` is not a training run, or has no checkpoint.
        InputError: The `lexicon` file cannot be parsed, or does not match the model's phones.
        OptionError: Only one of the `lexicon` file and the model marks stress, or the file is
            part of the bundle in `output`.
        TypeError: `runs` is one string instead of a list.
    """
    precision = _select_precision(int8=int8, fp16=fp16, compact=compact)
    if isinstance(lexicon, str | PathLike):
        validate_not_input(read_stored_files(Path(output)) or (), [lexicon])
    opened_runs = [
        open_run(directory, AgreementRun, ScorerRun)
        for directory in validate_iterable(runs, "runs")
    ]
    agreement_runs = [run for run in opened_runs if isinstance(run, AgreementRun)]
    with open_staging_area(Path(output)) as staging_area, torch.no_grad():
        match opened_runs:
            case [ScorerRun() as scorer_run]:
                if lexicon is not None or shortlist is not None or int8:
                    raise ExportError(
                        "lexicon, shortlist and int8 apply only to agreement runs, but "
                        f"{scorer_run.directory} is a scorer run"
                    )
                max_difference = export_scorer(scorer_run, staging_area, precision)
            case [_, *_] if len(agreement_runs) == len(opened_runs):
                max_difference = export_ensemble(
                    agreement_runs,
                    staging_area,
                    precision,
                    lexicon=lexicon,
                    shortlist_pairs=shortlist,
                    threads=threads,
                )
            case _:
                raise ExportError(
                    "runs must be one or more agreement runs, or one scorer run, not "
                    f"{len(agreement_runs)} agreement and "
                    f"{len(opened_runs) - len(agreement_runs)} scorer runs"
                )
    _logger.info("wrote %s; its scores are within %.0e of PyTorch's", output, max_difference)
    return max_difference


def _select_precision(*, int8: bool, fp16: bool, compact: bool) -> Precision:
    flags = {"int8": int8, "fp16": fp16, "compact": compact}
    enabled_flags = [f"{name}=True" for name, is_enabled in flags.items() if is_enabled]
    if len(enabled_flags) > 1:
        raise ExportError(
            f"{' and '.join(enabled_flags)} are mutually exclusive: "
            "set at most one of int8 (--int8), fp16 (--fp16) and compact (--compact)"
        )
    if int8:
        return "int8"
    if fp16:
        return "float16"
    return "compact" if compact else "float32"
