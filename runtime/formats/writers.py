"""The output formats of `decode` and `score`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from agree_decode.runtime.datatypes.results import Hypothesis, PairScore, Result
from agree_decode.runtime.formats import news
from agree_decode.runtime.formats.moses_lines import escape_hypothesis
from agree_decode.runtime.formats.pharaoh import format_links
from agree_decode.runtime.formats.tsv_csv import escape_formula

_DECIMALS = 6
_KALDI_RESERVED_WORD = re.compile(r"</?s>|<eps>|#0")
_KALDI_MIN_PROBABILITY = 10**-_DECIMALS  # Kaldi rejects 0
_MFA_MIN_PROBABILITY = 0.01


@dataclass(frozen=True)
class OutputFormat[ResultT: (Result, PairScore)]:
    # Takes the input's 0-based index and its result, and returns newline-terminated lines.
    format_result: Callable[[int, ResultT], str]
    header: str = ""
    footer: str = ""
    is_lexicon: bool = False  # each word is written once, and must not contain a space

    def get_validation_error(self, word: str) -> str | None:
        """Return the reason why this format cannot represent the source `word`, or None."""
        if not self.is_lexicon:
            return None
        if len(word.split()) > 1:
            return "a word in this format cannot contain a space: use --format tsv"
        if _KALDI_RESERVED_WORD.fullmatch(word):
            return f"{word} is a reserved symbol in Kaldi, which rejects a lexicon that contains it"
        return None


def _format_result_text(_: int, result: Result) -> str:
    return result.text + "\n"


def _format_result_tsv(_: int, result: Result, with_probabilities: bool = False) -> str:
    source = _format_cell(result.source)
    if not result.hypotheses:
        empty_columns = "\t\t\t" if with_probabilities else "\t\t"
        return f"{source}{empty_columns}\n" if source else "\n"
    lines = []
    for hypothesis in result.hypotheses:
        cells = [source, escape_formula(hypothesis.text), _format_score(hypothesis.score)]
        if with_probabilities:
            cells.append(_format_score(hypothesis.probability))
        lines.append("\t".join(cells) + "\n")
    return "".join(lines)


def _format_result_lexicon(
    separator: str, _: int, result: Result, min_probability: float | None = None
) -> str:
    """Format one line per variant, with a probability column if `min_probability` is given."""
    word, hypotheses = result.source.strip(), result.hypotheses
    if min_probability is None:
        return "".join(f"{word}{separator}{hypothesis.text}\n" for hypothesis in hypotheses)
    return "".join(
        separator.join([word, _format_score(max(weight, min_probability)), hypothesis.text]) + "\n"
        for hypothesis, weight in zip(hypotheses, _get_variant_weights(result), strict=True)
    )


def _get_variant_weights(result: Result) -> list[float]:
    """Return the lexicon's weights if all are at most 1, or else max-normalized probabilities."""
    hypotheses = result.hypotheses
    weights = [hypothesis.weight for hypothesis in hypotheses if hypothesis.weight is not None]
    if len(weights) == len(hypotheses) and max(weights, default=0) <= 1:
        return weights
    max_probability = max(hypothesis.probability for hypothesis in hypotheses)
    return [hypothesis.probability / max_probability for hypothesis in hypotheses]


def _format_result_jsonl(_: int, result: Result, with_probabilities: bool = False) -> str:
    return format_json_line(build_result_record(result, with_probabilities=with_probabilities))


def build_result_record(result: Result, *, with_probabilities: bool = False) -> dict[str, Any]:
    """Return the JSON object that represents `result`."""
    hypothesis_records = []
    for hypothesis in result.hypotheses:
        fields = {"text": hypothesis.text, **_round_scores(hypothesis)}
        if with_probabilities:
            fields["probability"] = round(hypothesis.probability, _DECIMALS)
        if hypothesis.truncated:
            fields["truncated"] = True
        if hypothesis.stretched:
            fields["stretched"] = True
        if hypothesis.alignment is not None:
            fields["alignment"] = format_links(hypothesis.alignment)
        hypothesis_records.append(fields)
    record = {
        "source": result.source,
        "certified": result.certified,
        "hypotheses": hypothesis_records,
    }
    if result.from_lexicon:
        record["from_lexicon"] = True
    return _add_diagnostics(record, result)


def _format_result_moses(input_index: int, result: Result) -> str:
    lines = []
    for hypothesis in result.hypotheses:
        features = " ".join(
            f"{direction}= {_format_score(score)}"
            for direction, score in (("l2r", hypothesis.l2r), ("r2l", hypothesis.r2l))
            if score is not None
        )
        text, total = escape_hypothesis(hypothesis.text), _format_score(hypothesis.score)
        fields = [str(input_index), text, features, total]
        if hypothesis.alignment is not None:
            fields.append(format_links(hypothesis.alignment))
        lines.append(" ||| ".join(fields) + "\n")
    return "".join(lines)


def _format_result_news(input_index: int, result: Result) -> str:
    if not result.hypotheses:
        return ""  # the shared task's evaluation script rejects a name without a target
    targets = [hypothesis.text for hypothesis in result.hypotheses]
    return news.format_name(input_index + 1, result.source, targets)


def _format_pair_text(_: int, pair: PairScore) -> str:
    return _format_score(pair.score) + "\n"


def _format_pair_tsv(_: int, pair: PairScore) -> str:
    scores = map(_format_score, (pair.score, pair.l2r, pair.r2l))
    line = "\t".join([_format_cell(pair.source), _format_cell(pair.text), *scores])
    return (line if line.strip() else "") + "\n"


def _format_pair_jsonl(_: int, pair: PairScore) -> str:
    return format_json_line(build_pair_record(pair))


def build_pair_record(pair: PairScore) -> dict[str, Any]:
    """Return the JSON object that represents `pair`."""
    record = {
        "source": pair.source,
        "text": pair.text,
        **_round_scores(pair),
        "tokens": pair.tokens,
        "l2r_tokens": [round(score, _DECIMALS) for score in pair.l2r_tokens],
        "r2l_tokens": [round(score, _DECIMALS) for score in pair.r2l_tokens],
    }
    return _add_diagnostics(record, pair)


DECODE_FORMATS: dict[str, OutputFormat[Result]] = {
    "text": OutputFormat(_format_result_text),
    "tsv": OutputFormat(_format_result_tsv),
    "jsonl": OutputFormat(_format_result_jsonl),
    "moses": OutputFormat(_format_result_moses),
    "news": OutputFormat(
        _format_result_news, header=news.RESULTS_HEADER, footer=news.RESULTS_FOOTER
    ),
    "kaldi": OutputFormat(partial(_format_result_lexicon, " "), is_lexicon=True),
    "mfa": OutputFormat(partial(_format_result_lexicon, "\t"), is_lexicon=True),
}
# The variants of `DECODE_FORMATS` for `decode --probabilities`.
PROBABILITY_FORMATS: dict[str, OutputFormat[Result]] = {
    "tsv": OutputFormat(partial(_format_result_tsv, with_probabilities=True)),
    "jsonl": OutputFormat(partial(_format_result_jsonl, with_probabilities=True)),
    "kaldi": OutputFormat(
        partial(_format_result_lexicon, " ", min_probability=_KALDI_MIN_PROBABILITY),
        is_lexicon=True,
    ),
    "mfa": OutputFormat(
        partial(_format_result_lexicon, "\t", min_probability=_MFA_MIN_PROBABILITY),
        is_lexicon=True,
    ),
}
SCORE_FORMATS: dict[str, OutputFormat[PairScore]] = {
    "text": OutputFormat(_format_pair_text),
    "tsv": OutputFormat(_format_pair_tsv),
    "jsonl": OutputFormat(_format_pair_jsonl),
}


def format_json_line(record: dict[str, Any]) -> str:
    line = json.dumps(record, ensure_ascii=False)
    # JSON allows these characters unescaped, but many readers treat them as line breaks.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line) + "\n"


def _add_diagnostics(record: dict[str, Any], result: Result | PairScore) -> dict[str, Any]:
    """Add the unknown symbols and the error of `result` to `record`."""
    if result.unknown:
        record["unknown"] = result.unknown
    if result.error:
        record["error"] = result.error
    return record


def _format_cell(text: str) -> str:
    return escape_formula(" ".join(text.split()))


def _format_score(score: float | None) -> str:
    return "" if score is None else f"{score:.{_DECIMALS}f}"


def _round_scores(result: Hypothesis | PairScore) -> dict[str, Any]:
    scores = {"score": result.score, "l2r": result.l2r, "r2l": result.r2l}
    return {
        name: None if score is None else round(score, _DECIMALS) for name, score in scores.items()
    }
