"""Holds out a dev set from the training data."""

import math
import random

import numpy as np

from agree_decode.runtime.arrays import BoolArray, IntArray
from agree_decode.runtime.errors import InputError

_DEV_FRACTION = 0.05
_MAX_DEV_KEYS = 2000


def select_dev_items(keys: IntArray, key_name: str) -> BoolArray:
    """Return a mask of the items to hold out. Items with equal `keys` go to the same set.

    `key_name` is the plural noun for the keys in the error message.
    """
    unique_keys = keys[np.sort(np.unique(keys, return_index=True)[1])]  # in input order
    if len(unique_keys) < 2:
        raise InputError(
            f"holding out a dev set requires at least 2 distinct {key_name}, but the training "
            f"data has {len(unique_keys)}: pass a dev set"
        )
    dev_key_count = min(_MAX_DEV_KEYS, math.ceil(_DEV_FRACTION * len(unique_keys)))
    # Independent of the run's seed, so that runs can be compared and merged into an ensemble.
    dev_indices = random.Random(0).sample(range(len(unique_keys)), dev_key_count)
    return np.isin(keys, unique_keys[dev_indices])
