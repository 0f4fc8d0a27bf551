"""Evaluates a file of hypotheses against files of references."""

from collections.abc import Sequence
from os import PathLike

from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import Layout, LayoutName
from agree_decode.runtime.metrics.evaluation import Evaluation, evaluate
from agree_decode.runtime.metrics.pairing import EvaluationFile, match_hypotheses_to_references
from agree_decode.runtime.text.stress import Stress

_TRANSLITERATION_METRICS = ("acc", "fscore", "mrr", "map")


def evaluate_files(
    reference: str | PathLike[str] | Sequence[str | PathLike[str]],
    hypothesis: str | PathLike[str],
    metrics: Sequence[str] = (),
    *,
    baseline: str | PathLike[str] | None = None,
    layout: LayoutName = "auto",
    header: bool | None = None,
    stress: Stress | None = None,
    tokenize: str = "13a",
    join_subwords: bool = False,
    lowercase: bool = False,
    encoding: Encoding = "utf-8",
) -> dict[str, Evaluation]:
    """Score a file of hypotheses against one or more files of references.

    Hypotheses are matched to references by source if the files contain sources, and otherwise by
    line number. A source that has no hypothesis counts as an error.

    Args:
        reference: The path or paths of the references: plain text, a lexicon, or NEWS XML.
        hypothesis: The path of the system's output: plain text, a lexicon, NEWS XML, or the JSON
            lines of `decode`.
        metrics: Metric names, as for `evaluate`. If it is empty, the references select them:
            `bleu` and `chrf` for plain text; `acc`, `fscore`, `mrr` and `map` for NEWS XML; and
            for a lexicon `wer`, with `per` if its targets are space-separated, or else with the
            four NEWS metrics.
        baseline: The path of another system's output, to compare by the paired bootstrap.
        layout: The column layout of a reference lexicon. `"auto"` detects it.
        header: Whether a reference lexicon starts with a header row. None detects it.
        stress: `"drop"`, `"keep"` or None, as for `evaluate`.
        tokenize: The sacreBLEU tokenizer for BLEU.
        join_subwords: Whether to merge BPE (`@@ `) and SentencePiece (`▁`) subwords first.
        lowercase: Whether to ignore case.
        encoding: The text encoding of the files.

    Returns:
        The result of each metric, keyed by name.

    Raises:
        InputError: A file is malformed or has more than 3,000,000 lines, the files cannot be
            matched, or `evaluate` rejects their contents.
        OptionError: A metric or `tokenize` is unknown.
        OSError: A file cannot be read.
    """
    reference_paths = [reference] if isinstance(reference, str | PathLike) else reference
    reference_files = [
        EvaluationFile.from_file(TextFile(path, encoding), Layout(layout, header))
        for path in reference_paths
    ]
    system_files = [
        EvaluationFile.from_file(TextFile(path, encoding))
        for path in (hypothesis, baseline)
        if path
    ]
    items_by_system = [
        match_hypotheses_to_references(reference_files, system_file) for system_file in system_files
    ]
    return evaluate(
        items_by_system[0],
        metrics or _select_default_metrics(reference_files[0].infer_layout_from(system_files[0])),
        baseline=items_by_system[1] if baseline else None,
        tokenize=tokenize,
        stress=stress,
        join_subwords=join_subwords,
        lowercase=lowercase,
    )


def _select_default_metrics(reference: EvaluationFile) -> tuple[str, ...]:
    if reference.targets_by_source is None:
        return "bleu", "chrf"
    if reference.file.suffix == ".xml":
        return _TRANSLITERATION_METRICS
    has_spaces = [
        " " in target for targets in reference.targets_by_line for target in targets if target
    ]
    if 2 * sum(has_spaces) >= len(has_spaces):
        return "wer", "per"
    return "wer", *_TRANSLITERATION_METRICS
