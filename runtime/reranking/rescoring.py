"""The feature protocol, and the function that adds feature values to n-best lists."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import tee
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from agree_decode.runtime.datatypes.nbest import NBest
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.reranking.unknown_rates import UnknownRates
from agree_decode.runtime.validation import validate_iterable

_logger = logging.getLogger("agree_decode")


class Feature(Protocol):
    """The protocol of an object that scores hypotheses. `Scorer` and `Model` implement it.

    Only `score_lists` is required.

    Attributes:
        feature_name: Optional. The default name of the feature; otherwise the class name.
        feature_parts: Optional. A name suffix for each value, if a candidate gets several.
        reads_source: Optional. False if the feature needs no source sentences.
        find_unknown_tokens: Optional. A method that takes a text and `"source"` or `"target"`,
            and returns the text's unknown tokens and its token count, for `rescore` to report.
        get_length_error: Optional. A method that takes a list, and returns why it is too long to
            score, or None. `rescore` gives the candidates of such a list 0, with a warning.
    """

    def score_lists(self, lists: Iterable[NBest], /) -> Iterable[ArrayLike]:
        """Compute the feature's values for a stream of n-best lists.

        Args:
            lists: The lists. An implementation may read ahead to batch them.

        Returns:
            For each list, in order, finite values of the shape `[candidates]`, or
            `[candidates, len(feature_parts)]`.

        Raises:
            InputError: A candidate cannot be scored. `NBest.error` creates one that locates it.
        """


def assign_feature_names(features: Iterable[tuple[str, Feature]]) -> dict[str, Feature]:
    """Key each feature by its name. An empty name selects `feature_name`, numbered if in use."""
    features_by_name: dict[str, Feature] = {}
    for name, feature in features:
        if name in features_by_name:
            raise OptionError(f"two models are named {name}")
        features_by_name[name or _make_default_name(feature, features_by_name)] = feature
    return features_by_name


def _make_default_name(feature: Feature, features_by_name: Mapping[str, Feature]) -> str:
    base_name: str = getattr(feature, "feature_name", type(feature).__name__)
    name, number = base_name, 1
    while name in features_by_name:
        number += 1
        name = f"{base_name}{number}"
    return name


def get_value_suffixes(feature: Feature) -> Sequence[str]:
    """Return the name suffix of each value that `feature` computes for a candidate."""
    return getattr(feature, "feature_parts", ("",))


def get_value_names(features: Mapping[str, Feature]) -> list[str]:
    """Validate the feature names, and return the full name of each of their values."""
    for name in features:
        if not re.fullmatch(r"[^\s=|#]*[^\s=|:]", name):
            raise OptionError(
                f"{name!r} is not a valid feature name: it must be nonempty, contain no "
                "whitespace, '=', '|' or '#', and not end in ':'"
            )
    return [
        name + suffix
        for name, feature in features.items()
        for suffix in get_value_suffixes(feature)
    ]


def rescore[NBestT: NBest](
    lists: Iterable[NBestT], models: Mapping[str, Feature] | Sequence[Feature]
) -> Iterator[NBestT]:
    """Add the values of features to the candidates of n-best lists, lazily.

    Args:
        lists: N-best lists, for example from `read_lists`.
        models: The features, keyed by name. In a sequence, each is named by its `feature_name`,
            with a number appended to repeats: `BOW`, `BOW2`.

    Returns:
        An iterator of the lists in input order. Each candidate has one more feature for each
        value of each model, named by the model's name and the value's suffix. The input lists
        are not modified.

    Raises:
        InputError: A list already has a feature of the same name, or a model rejects a candidate.
        OptionError: A name is invalid, or a model returns non-finite values or the wrong number
            of values.
        TypeError: `lists` or `models` is a string or a table.
    """
    features = models
    if not isinstance(features, Mapping):
        features = assign_feature_names(
            ("", model) for model in validate_iterable(features, "models")
        )
    return Rescorer(features).rescore_bursts([validate_iterable(lists, "lists")])


class Rescorer:
    """Adds the values of named features to lists."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.features = features
        self.value_names = get_value_names(features)
        self.source_readers = [
            name for name, feature in features.items() if getattr(feature, "reads_source", True)
        ]

    def rescore_bursts[NBestT: NBest](self, bursts: Iterable[Iterable[NBestT]]) -> Iterator[NBestT]:
        """Rescore each burst before reading the next, and finally log the unknown rates."""
        unknown_rates = UnknownRates(self.features)
        for burst in bursts:
            for nbest_list in self.rescore_lists(burst):
                unknown_rates.add_list(nbest_list)
                yield nbest_list
        unknown_rates.log_rates()

    def rescore_lists[NBestT: NBest](self, lists: Iterable[NBestT]) -> Iterator[NBestT]:
        output_lists, *input_streams = tee(lists, 1 + len(self.features))
        value_streams = [
            _compute_values(name, feature, input_stream)
            for (name, feature), input_stream in zip(
                self.features.items(), input_streams, strict=True
            )
        ]
        for nbest_list in output_lists:
            if columns := list(map(next, value_streams)):
                yield nbest_list.with_features(self.value_names, np.hstack(columns).tolist())
            else:
                yield nbest_list


def _compute_values(
    name: str, feature: Feature, lists: Iterable[NBest]
) -> Iterator[NDArray[np.float64]]:
    """Yield validated values for each list: [candidates, values]."""
    get_length_error = getattr(feature, "get_length_error", lambda _: None)
    output_pairs, input_pairs = tee(
        (nbest_list, nbest_list.candidates and get_length_error(nbest_list)) for nbest_list in lists
    )
    value_stream = iter(
        feature.score_lists(
            NBest("", [], nbest_list.document) if length_error else nbest_list
            for nbest_list, length_error in input_pairs
        )
    )
    value_count = len(get_value_suffixes(feature))
    for nbest_list, length_error in output_pairs:
        candidate_count = len(nbest_list.candidates)
        values = np.asarray(next(value_stream, ()), np.float64)
        if length_error:  # equal values leave the ranking to the other features
            _logger.warning("%s", nbest_list.error(0, f"{name} is 0 in this list: {length_error}"))
            values = np.zeros(candidate_count * value_count)
        if values.size != candidate_count * value_count or not np.isfinite(values).all():
            raise OptionError(
                f"{name} must give {value_count} finite value for each hypothesis, but its "
                f"score_lists returned {np.isfinite(values).sum()} finite values out of "
                f"{values.size} for {candidate_count} hypotheses"
            )
        if values.ndim == 2 and values.size and len(values) != candidate_count:
            raise OptionError(
                f"{name} must give one row for each hypothesis, but its score_lists returned the "
                f"shape {values.shape} for {candidate_count} hypotheses"
            )
        yield values.reshape(candidate_count, value_count)
