"""The features field of an n-best line: `name= 1 2`, `name: 1 2`, `name=1` or unnamed numbers."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from agree_decode.runtime.datatypes.nbest import UNNAMED_FEATURE, FeatureValues
from agree_decode.runtime.datatypes.nbest_tables import FeatureTable, index_strings

_ROW_START = "|||"  # no field contains the separator of fields
_NON_FINITE_MESSAGE = "a value is not a finite number"


def parse_features(text: str) -> FeatureValues:
    """Parse one field, or raise `ValueError`."""
    features: FeatureValues = {}
    values = features[UNNAMED_FEATURE] = []
    for name, number in map(_split_token, text.split()):
        if name is not None:
            values = features.setdefault(name, [])
        if number:
            values.append(float(number))
    if not all(map(math.isfinite, chain.from_iterable(features.values()))):
        raise ValueError(_NON_FINITE_MESSAGE)
    return {name: values for name, values in features.items() if values}


def parse_feature_table(fields: Sequence[str]) -> FeatureTable:
    """Parse the fields of a whole list as `parse_features` does, each distinct token once."""
    tokens, token_indices = index_strings(f" {_ROW_START} ".join(["", *fields]).split())
    # The first token starts a row, and labels the values that precede the row's first name.
    labels, numbers = zip((UNNAMED_FEATURE, ""), *map(_split_token, tokens[1:]), strict=True)
    token_values = np.array([float(number) if number else 0.0 for number in numbers])
    if not np.isfinite(token_values).all():
        raise ValueError(_NON_FINITE_MESSAGE)
    is_label = np.array([label is not None for label in labels])[token_indices]
    is_value = np.array(list(map(bool, numbers)))[token_indices]
    label_positions = np.maximum.accumulate(np.arange(len(token_indices)) * is_label)
    label_tokens = token_indices[label_positions[is_value]]
    used_tokens = np.flatnonzero(np.bincount(label_tokens))
    names, used_name_indices = index_strings([labels[index] for index in used_tokens.tolist()])
    name_index_by_token = np.zeros(len(labels), np.int64)
    name_index_by_token[used_tokens] = used_name_indices
    return FeatureTable.from_entries(
        names=names,
        rows=(token_indices == 0).cumsum()[is_value] - 1,
        name_indices=name_index_by_token[label_tokens],
        values=token_values[token_indices[is_value]],
    )


def list_feature_names(text: str) -> list[str]:
    """Return the names in one field, without parsing its values."""
    return [name for name, _ in map(_split_token, text.split()) if name is not None]


def detect_name_delimiter(text: str) -> str:
    """Return the delimiter between a feature's name and its value, which is Moses' by default."""
    return next((delimiter for delimiter in ("= ", "=", ": ") if delimiter in text), "= ")


def _split_token(token: str) -> tuple[str | None, str]:
    """Return the token's feature name or None, and its number or an empty string."""
    if token[-1] in "=:":
        return token[:-1], ""
    name, delimiter, number = token.rpartition("=")
    return name if delimiter else None, number
