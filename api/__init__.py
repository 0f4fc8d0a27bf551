"""Beam search, agreement search and n-best reranking with RNNs, on onnxruntime.

>>> import agree_decode
>>> agree_decode.pronounce("Hello, world!", alphabet="ipa").phones
'həˈloʊ, ˈwɝld!'
>>> agree_decode.load().decode(["cat"])[0].text
'K AE T'

Each name is imported when it is first used, and only `train`, `train_scorer` and `export` need
PyTorch. docs/python.md is the reference.
"""

from typing import TYPE_CHECKING

__version__ = "0.4.0"

if TYPE_CHECKING:
    from agree_decode.export.bundle import export as export
    from agree_decode.runtime import *  # noqa: F403
    from agree_decode.runtime.metrics.files import evaluate_files as evaluate_files
    from agree_decode.train.presets import PRESETS as PRESETS
    from agree_decode.train.presets import SCORER_PRESETS as SCORER_PRESETS
    from agree_decode.train.settings import ScorerSettings as ScorerSettings
    from agree_decode.train.settings import Settings as Settings
    from agree_decode.train.settings import TrainingSettings as TrainingSettings
    from agree_decode.training import train as train
    from agree_decode.training import train_scorer as train_scorer
else:
    from agree_decode.callable_package import make_package_callable
    from agree_decode.runtime.lazy import create_lazy_accessors

    __getattr__, __dir__ = create_lazy_accessors(__name__)
    make_package_callable("agree_decode.train", "agree_decode.training")
    make_package_callable("agree_decode.export", "agree_decode.export.bundle")
