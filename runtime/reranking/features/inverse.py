"""`inverse:MODEL`: log p(source | hypothesis) under a target-to-source model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, tee
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import Candidate, NBest
from agree_decode.runtime.errors import InputError, OptionError
from agree_decode.runtime.reranking.features import resolve_feature
from agree_decode.runtime.reranking.rescoring import Feature, get_value_suffixes

_SWAPPED_PREFIX = "with source and hypothesis swapped, "


@dataclass(frozen=True)
class _SwappedNBest(NBest):
    """A list whose source is one hypothesis, and whose only candidate is the original source."""

    make_error: Callable[[str], InputError] = field(kw_only=True)  # locates the hypothesis

    def error(self, index: int, reason: str) -> InputError:
        return self.make_error(_SWAPPED_PREFIX + reason)


class Inverse:
    """Applies `model` with source and hypothesis swapped."""

    feature_name = "Inverse"

    def __init__(self, model: Feature) -> None:
        self._model = model
        self.feature_parts = get_value_suffixes(model)

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[NDArray[np.float64]]:
        output_lists, input_lists = tee(lists)
        swapped_lists = (
            swapped for nbest_list in input_lists for swapped in _build_swapped_lists(nbest_list)
        )
        score_stream = iter(self._model.score_lists(swapped_lists))
        for nbest_list in output_lists:
            values = np.zeros((len(nbest_list.candidates), len(self.feature_parts)))
            if indices := _get_nonempty_indices(nbest_list):
                rows = list(islice(score_stream, len(indices)))
                scores = np.array(rows).reshape(len(indices), -1)
                values[:] = scores.min(axis=0)  # an empty hypothesis gets the list's lowest score
                values[indices] = scores
            yield values

    def find_unknown_tokens(
        self, text: str, side: Literal["source", "target"]
    ) -> tuple[Sequence[str], int]:
        find_tokens = getattr(self._model, "find_unknown_tokens", lambda *_: ((), 0))
        return find_tokens(text, "target" if side == "source" else "source")

    def get_length_error(self, nbest_list: NBest) -> str | None:
        get_error: Callable[[NBest], str | None]
        get_error = getattr(self._model, "get_length_error", lambda _: None)
        source_candidates = [Candidate(nbest_list.source)]
        for text in nbest_list.texts:
            if reason := get_error(NBest(text, source_candidates)):
                return f"{_SWAPPED_PREFIX}{reason}"
        return None


def _get_nonempty_indices(nbest_list: NBest) -> list[int]:
    return [index for index, text in enumerate(nbest_list.texts) if text.strip()]


def _build_swapped_lists(nbest_list: NBest) -> Iterator[NBest]:
    for index in _get_nonempty_indices(nbest_list):
        candidate = nbest_list.candidates[index]
        alignment = None
        if candidate.alignment is not None:
            alignment = [(target, source) for source, target in candidate.alignment]
        yield _SwappedNBest(
            source=candidate.text,
            candidates=[Candidate(nbest_list.source, alignment=alignment)],
            make_error=partial(nbest_list.error, index),
        )


def create_feature(model_name: str, device_options: DeviceOptions) -> Inverse:
    if model_name:
        model = resolve_feature(model_name, device_options)
        if getattr(model, "reads_source", True):
            return Inverse(model)
    raise OptionError(
        f"inverse:{model_name} must be inverse:MODEL, where MODEL is conditioned on the language "
        "of the hypotheses and predicts the source language"
    )
