"""N-best lists as JSON requests, for `--json-lines` and `serve`."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from agree_decode.cli.json_lines import BatchFunction, Record, get_string_field
from agree_decode.cli.nbest_inputs import load_reranker, load_rescorer
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import Candidate, NBest, merge_subwords
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import Encoding
from agree_decode.runtime.formats.pharaoh import format_links, parse_links
from agree_decode.runtime.reranking.rescoring import Rescorer

_SCORE_DECIMALS = 4


def parse_nbest_request(record: Record) -> NBest:
    """Parse `{"source": ..., "candidates": [...]}`, or raise `InputError`.

    A candidate has a `text`, and optionally `features` and an `alignment` such as "0-0 1-1".
    """
    source = get_string_field(record, "source") if "source" in record else ""
    if not isinstance(candidate_records := record.get("candidates"), list):
        raise InputError('"candidates" must be a list of objects')
    candidates = []
    for index, candidate_record in enumerate(candidate_records):
        try:
            candidates.append(_parse_candidate(candidate_record))
        except InputError as error:
            raise InputError(f"candidate {index}: {error}") from error
    return NBest(source, candidates)


def create_rescore_function(
    feature_specs: Sequence[str], device_options: DeviceOptions
) -> BatchFunction[NBest]:
    """Return a function whose records are requests for `rerank`, with the features added."""
    rescorer = load_rescorer(feature_specs, device_options)

    def rescore_batch(lists: Sequence[NBest]) -> Iterator[Record]:
        for nbest_list in _rescore_requests(rescorer, lists):
            candidates = list(map(_format_candidate, nbest_list.candidates))
            yield {"source": nbest_list.source, "candidates": candidates}

    return rescore_batch


def create_rerank_function(
    feature_specs: Sequence[str],
    weights_path: str | None,
    encoding: Encoding,
    device_options: DeviceOptions,
    *,
    join_subwords: bool = False,
) -> BatchFunction[NBest]:
    """Return a function whose records have the winner's `text` and the ranked `candidates`.

    Each list must have every weighted feature that is not marked as sparse.
    """
    rescorer = load_rescorer(feature_specs, device_options)
    reranker = load_reranker(weights_path, encoding, rescorer)

    def rerank_batch(lists: Sequence[NBest]) -> Iterator[Record]:
        for ranked_list in map(reranker.rank_list, _rescore_requests(rescorer, lists)):
            if texts := ranked_list.nbest_list.texts:
                feature_names = set(ranked_list.feature_names)
                for name in reranker.required_names:
                    if name not in feature_names:
                        raise reranker.make_unmatched_error(name)
            if join_subwords:
                texts = list(map(merge_subwords, texts))
            candidates = [
                {
                    "index": index,
                    "text": texts[index],
                    "score": round(ranked_list.totals[index], _SCORE_DECIMALS),
                }
                for index in ranked_list.order
            ]
            yield {"text": texts[ranked_list.best_index] if texts else "", "candidates": candidates}

    return rerank_batch


def _rescore_requests(rescorer: Rescorer, lists: Sequence[NBest]) -> Iterator[NBest]:
    if rescorer.source_readers and any(
        nbest_list.candidates and not nbest_list.source.strip() for nbest_list in lists
    ):
        raise InputError(f'"source" is required: feature {rescorer.source_readers[0]} reads it')
    return rescorer.rescore_lists(lists)


def _parse_candidate(record: object) -> Candidate:
    if not isinstance(record, dict):
        raise InputError('a candidate must be an object with a "text"')
    if not isinstance(features := record.get("features", {}), dict):
        raise InputError('"features" must be an object that maps names to numbers')
    alignment = None
    if record.get("alignment") is not None:
        alignment = parse_links(get_string_field(record, "alignment"))
        if alignment is None:
            raise InputError('"alignment" must have links such as "0-0 1-2"')
    values_by_name = {name: _parse_values(name, values) for name, values in features.items()}
    return Candidate(get_string_field(record, "text"), values_by_name, alignment)


def _parse_values(name: str, field: object) -> list[float]:
    values: list[Any] = field if isinstance(field, list) else [field]
    for value in values:
        if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
            raise InputError(f"feature {name:.60} must be a finite number, or a list of them")
    return list(map(float, values))


def _format_candidate(candidate: Candidate) -> Record:
    features = {
        name: values[0] if len(values) == 1 else values
        for name, values in candidate.features.items()
    }
    record: Record = {"text": candidate.text, "features": features}
    if candidate.alignment is not None:
        record["alignment"] = format_links(candidate.alignment)
    return record
