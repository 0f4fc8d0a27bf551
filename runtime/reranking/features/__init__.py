"""The feature kinds that `load_feature` and `--model` accept."""

from importlib import import_module
from pathlib import Path

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.reranking.rescoring import Feature

# Each module defines `create_feature(argument, device_options)`, and is imported on first use.
_MODULE_BY_KIND = {
    "consensus": ".consensus",
    "inverse": ".inverse",
    "ngram": ".ngram",
    "pretrained": ".pretrained",
    "python": ".python",
    "words": ".words",
}


def load_feature(
    name: str, *, device: str = "auto", threads: int | None = None, batch_size: int | None = None
) -> Feature:
    """Load a reranking feature from a specification in the syntax of `--model`.

    Args:
        name: The directory or built-in name of a scorer or an agreement model, or one of
            `inverse:MODEL`, `pretrained:DIRECTORY`, `pretrained:HUB_NAME[@REVISION]`,
            `ngram:FILE`, `consensus`, `words` and `python:FILE:NAME`. An existing directory is
            always opened as a bundle.
        device: `"auto"`, `"cpu"`, `"cuda"`, `"cuda:N"` or `"cuda:N,M,..."`. Features that run
            no ONNX graph ignore it, as they do `threads` and `batch_size`.
        threads: The number of CPU threads. None uses all available cores.
        batch_size: The maximum number of inputs per batch of a neural model. None sizes the
            batches by token count.

    Returns:
        A feature to pass to `rescore`.

    Raises:
        BundleError: The bundle or pretrained model is missing, incomplete or corrupt.
        DeviceError: `device` is unavailable.
        InputError: The file of `ngram:FILE` is not in the ARPA format.
        OptionError: The argument of `inverse` or `python`, or a device option, is invalid.
        OSError: The file of `ngram:FILE` or `python:FILE:NAME` cannot be read.
    """
    return resolve_feature(name, DeviceOptions(device, threads, batch_size))


def resolve_feature(name: str, device_options: DeviceOptions) -> Feature:
    """Create the feature `KIND` or `KIND:ARGUMENT`. Any other `name` is opened as a bundle."""
    kind, _, argument = name.partition(":")
    if kind in _MODULE_BY_KIND and not Path(name).is_dir():
        module = import_module(_MODULE_BY_KIND[kind], __name__)
        feature: Feature = module.create_feature(argument, device_options)
        return feature

    from agree_decode.runtime.loading import load_model_or_scorer  # imports onnxruntime

    return load_model_or_scorer(name, device_options)
