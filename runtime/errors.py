"""Exception types for errors that users can correct. Each message is a single line."""


class AgreeDecodeError(Exception):
    """Base class of the package's exceptions.

    Catch it to handle invalid input, options, bundles and devices in one clause. An argument of
    the wrong type, such as a string in place of a list, raises `TypeError` instead, and a failed
    write raises `OSError`.
    """


class InputError(AgreeDecodeError, ValueError):
    """Input data is unreadable, malformed or inconsistent with other input.

    If the data comes from a file, the message starts with its path and, where one line is the
    cause, the line number: `lexicon.tsv:12: ...`.
    """


class OptionError(AgreeDecodeError, ValueError):
    """An option or setting is unknown, out of range, or in conflict with another or the model."""


class BundleError(AgreeDecodeError):
    """A model bundle is missing, corrupt, of the wrong kind, or in a newer format version."""


class DeviceError(AgreeDecodeError):
    """The requested device is invalid or unavailable, or has too little memory for the input."""


class TrainingError(AgreeDecodeError):
    """A training run cannot be started, resumed, continued or loaded.

    For example, its directory holds a run with different settings or data, another process has
    locked it, a checkpoint is corrupt, or the loss is not finite.
    """


class ExportError(AgreeDecodeError):
    """Training runs cannot be exported as a bundle.

    For example, the runs have different vocabularies, the output directory holds unrelated files,
    or the ONNX graphs' scores differ from PyTorch's.
    """
