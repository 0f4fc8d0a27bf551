"""`python:FILE:NAME`: a user-defined feature. Loading it executes `FILE`."""

import runpy
from typing import Any

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.reranking.rescoring import Feature


def create_feature(argument: str, device_options: DeviceOptions) -> Feature:
    """Return the global `NAME` of `FILE`, or an instance of it if it is a class."""
    path, _, name = argument.rpartition(":")
    definition: Any = runpy.run_path(path).get(name) if path else None
    if not hasattr(definition, "score_lists"):
        raise OptionError(
            f"python:{argument} must be python:FILE:NAME, where NAME is an object or a class in "
            "FILE that has a score_lists method"
        )
    feature: Feature = definition() if isinstance(definition, type) else definition
    return feature
