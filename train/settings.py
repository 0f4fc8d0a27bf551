"""The settings of a training run. Importable without PyTorch."""

from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal

from agree_decode.runtime.bundle.scorer_manifest import ScorerContext, ScorerDirection
from agree_decode.runtime.datatypes.search_options import SearchAlgorithm, SearchOptions
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.text.normalization import Case, NormalForm, Unit
from agree_decode.runtime.validation import validate_fields

_BOOL_BY_NAME = {"true": True, "false": False}
_TYPE_DESCRIPTIONS: dict[object, str] = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
}

# A fine-tuning run must have the same values of these as its initial run.
INHERITED_SETTINGS = (
    "source_unit",
    "source_case",
    "source_normal_form",
    "target_unit",
    "target_case",
    "target_normal_form",
    "network",
    "embedding_size",
    "encoder_size",
    "encoder_layers",
    "decoder_size",
    "readout_size",
    "upper_layer",
    "tie_embeddings",
    "fused_cell",
    "analogies",
    "attention_window",
)


@dataclass(frozen=True)
class TrainingSettings:
    """The settings of the training loop, which agreement models and scorers share.

    Attributes:
        optimizer: `muon` (Muon for hidden matrices, AdamW for the other parameters), `adamw`,
            `adadelta` or `sgd`.
        learning_rate: The peak learning rate of every optimizer except Muon.
        matrix_learning_rate: The peak learning rate of Muon.
        word_rate_factor: With `sgd`, the multiplier of the embeddings' learning rate.
        schedule: `decay` warms up over the first 5% of the run and decays linearly to 0 over the
            last 80%. `constant` keeps the peak rate. `halving` halves the rate at every validation
            once the dev loss improves by under 0.3%, and stops the second time that happens.
        weight_decay: The weight decay coefficient; 0 disables it.
        clip_norm: The maximum gradient norm; 0 disables clipping.
        dropout: The dropout probability.
        batch_size: The approximate maximum number of examples in a batch, over all processes.
        batch_tokens: The approximate maximum number of tokens in a batch: source tokens for an
            agreement model, target tokens for a scorer.
        epochs: The number of epochs, unless `min_updates` requires more.
        min_updates: The minimum number of updates in the schedule.
        max_minutes: A time limit, to which a longer schedule is compressed; 0 is no limit.
            Resuming with a higher limit continues a run that the limit ended.
        check_every: The number of updates between validations; 0 validates once per epoch.
        patience: The number of validations without improvement after which training stops. They
            must span an epoch and, with `decay`, end after the learning rate has begun to decay.
        checkpoint_seconds: The interval between checkpoints.
        seed: The seed of weight initialization, batch order and dropout.
    """

    optimizer: Literal["muon", "adamw", "adadelta", "sgd"] = "muon"
    learning_rate: float = 0.01
    matrix_learning_rate: float = 0.025
    word_rate_factor: float = 1.0
    schedule: Literal["decay", "constant", "halving"] = "decay"
    weight_decay: float = 0.04
    clip_norm: float = 1.0
    dropout: float = 0.1
    batch_size: int = 256
    batch_tokens: int = 3072

    epochs: int = 20
    min_updates: int = 600
    max_minutes: float = 0.0
    check_every: int = 400
    patience: int = 10
    checkpoint_seconds: float = 60.0
    seed: int = 1

    def __post_init__(self) -> None:
        positive_fields = ("batch_size", "batch_tokens", "epochs", "patience")
        non_negative_fields = (
            "learning_rate",
            "matrix_learning_rate",
            "word_rate_factor",
            "weight_decay",
            "clip_norm",
            "min_updates",
            "max_minutes",
            "check_every",
            "checkpoint_seconds",
            "seed",
        )
        validate_fields(
            self,
            **dict.fromkeys(positive_fields, (1, 10**7)),
            **dict.fromkeys(non_negative_fields, (0, 2**32)),
            dropout=(0, 0.9),
        )


@dataclass(frozen=True)
class Settings(TrainingSettings):
    """The settings of an agreement model. The defaults are the `g2p-small` preset.

    The optimizer, schedule, batching and checkpoint fields are inherited from `TrainingSettings`.

    Attributes:
        source_unit: The source token: `characters`, `words` (space-separated symbols, such as
            phones) or `subwords` (SentencePiece BPE).
        source_case: `keep`, `lower`, `turkish`, or `auto`, which is `turkish` if over 3% of the
            sources contain `ı` or `İ`, and otherwise `lower`.
        source_normal_form: The Unicode normalization form of sources.
        source_vocabulary: The maximum size of the source vocabulary.
        target_unit: The target token, with the values of `source_unit`.
        target_case: `keep`, `lower` or `turkish`.
        target_normal_form: The Unicode normalization form of targets.
        target_vocabulary: The maximum size of the target vocabulary.
        min_count: The minimum frequency of a vocabulary symbol.
        max_length: The maximum length in tokens. Training skips longer pairs, and the bundle
            rejects longer sources.
        network: `lstm`, or the agreement paper's attention-free `afrnn` or attention-based `abrnn`.
        embedding_size: The size of the source and target embeddings.
        encoder_size: The encoder's hidden size per direction.
        encoder_layers: The number of encoder layers; for `afrnn`, also of decoder layers.
        decoder_size: The decoder's hidden size.
        readout_size: The input size of the output layer.
        upper_layer: For `lstm`, whether to add a residual LSTM above the attention.
        tie_embeddings: Whether the output layer shares the target embeddings.
        fused_cell: For `afrnn` and `abrnn`, whether to replace the agreement paper's cell with
            PyTorch's LSTM or GRU.
        analogies: The number of neighboring training words that the encoder reads on each side of
            a source, by prefix and by suffix; 0 disables them. Applies to `characters` sources.
        attention_window: For `lstm`, the distance in source tokens at which the Gaussian attention
            window falls to 1/e; 0 disables it.
        joined_words: The letters of concatenated training words added to each epoch, as a fraction
            of the training data's letters. Applies to models of single words.
        label_smoothing: The label smoothing of the training loss.
        select_by: The dev metric that selects the best weights: greedy search `errors`, or `loss`.
        direction: `both`, or `l2r` or `r2l` for a model that supports only that search.
        ensemble: The number of networks per direction.
        search: The bundle's default search algorithm.
        beam_size: The bundle's default beam size.
        prune: The bundle's default pruning margin; 0 disables pruning.
        max_frontier: The bundle's default maximum beam size of the exact search.
        tune_on: The dev metric on which export tunes the direction weights and the length
            penalty, or `none`.

    Raises:
        OptionError: A field has the wrong type, is out of range, or conflicts with another.
    """

    # Text
    source_unit: Unit = "characters"
    source_case: Literal["auto", "keep", "lower", "turkish"] = "auto"
    source_normal_form: NormalForm = "NFD"
    source_vocabulary: int = 30_000
    target_unit: Unit = "words"
    target_case: Case = "keep"
    target_normal_form: NormalForm = "NFC"
    target_vocabulary: int = 30_000
    min_count: int = 1
    max_length: int = 100

    # Network
    network: Literal["lstm", "afrnn", "abrnn"] = "lstm"
    embedding_size: int = 64
    encoder_size: int = 80
    encoder_layers: int = 2
    decoder_size: int = 192
    readout_size: int = 128
    upper_layer: bool = False
    tie_embeddings: bool = False
    fused_cell: bool = False
    analogies: int = 4
    attention_window: float = 2.0

    # Training
    joined_words: float = 0.06
    label_smoothing: float = 0.0
    select_by: Literal["errors", "loss"] = "errors"
    direction: Literal["l2r", "r2l", "both"] = "both"
    ensemble: int = 1

    # The bundle's search defaults
    search: SearchAlgorithm = "exact"
    beam_size: int = 12
    prune: float = 0.0
    max_frontier: int = 256
    tune_on: Literal["none", "acc", "bleu", "chrf"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = ("embedding_size", "encoder_size", "decoder_size", "readout_size", "max_length")
        validate_fields(
            self,
            **dict.fromkeys(("source_vocabulary", "target_vocabulary", "min_count"), (1, 10**7)),
            **dict.fromkeys(sizes, (1, 8192)),
            **dict.fromkeys(("encoder_layers", "ensemble"), (1, 64)),
            label_smoothing=(0, 0.9),
            analogies=(0, 16),
            attention_window=(0, 1000),
            joined_words=(0, 2),
        )
        self.get_search_defaults()  # validates the search fields
        if self.tie_embeddings:
            _validate_equal_sizes(self, "tie_embeddings=True", "embedding_size", "readout_size")
        if self.analogies and self.embedding_size % 2:
            raise OptionError(
                f"analogies={self.analogies} requires an even embedding_size, "
                f"not {self.embedding_size}"
            )
        if self.network == "afrnn":
            _validate_equal_sizes(self, "network='afrnn'", "encoder_size", "decoder_size")

    @property
    def uses_analogies(self) -> bool:
        """Whether the networks read analogies: `analogies` > 0, and the sources are characters."""
        return self.analogies > 0 and self.source_unit == "characters"

    def get_search_defaults(self) -> SearchOptions:
        """Collect the search fields.

        Returns:
            The search options that export stores as the bundle's defaults, before any tuning.
        """
        return SearchOptions(
            search=self.search if self.direction == "both" else self.direction,
            beam_size=self.beam_size,
            prune=self.prune,
            max_frontier=self.max_frontier,
        )


@dataclass(frozen=True)
class ScorerSettings(TrainingSettings):
    """The settings of a scorer. The defaults are the `attention` preset.

    The optimizer, schedule, batching and checkpoint fields are inherited from `TrainingSettings`.

    Attributes:
        context: The representation of the source: `attention`, or the bilingual RNN paper's
            `none`, `bow`, `less-one` or `topics`.
        direction: `l2r`, `r2l`, or `both` for one network per direction.
        source_vocabulary: The maximum size of the source vocabulary.
        target_vocabulary: The maximum size of the target vocabulary.
        min_count: The minimum frequency of a vocabulary word.
        max_length: The maximum sentence length in words. Training skips longer sentences.
        cell: The recurrent cell: `lstm`, or the bilingual RNN paper's `sigmoid`.
        embedding_size: The size of the word embeddings.
        hidden_size: The size of the recurrent state.
        classes: The maximum number of word classes in the factored output layer, in addition to
            those of the end token and the unknown word.
        topics: For the `topics` context, the number of LDA topics.
        backpropagation_steps: The truncation length of backpropagation through time; 0 is none.
        empties_bag: For `less-one`, whether the bag of source words is empty at the end token.
        context_at: Whether a bag or the topics enter at the recurrence's `input` or `output`.
        source_subwords: For `attention`, the number of source subwords to learn in addition to
            single characters; 0 uses whole words.
        centred: For the `sigmoid` cell, whether to subtract 0.5 from the activations.

    Raises:
        OptionError: A field has the wrong type, is out of range, or conflicts with another.
    """

    # Inherited fields with different defaults
    learning_rate: float = 0.006
    matrix_learning_rate: float = 0.02
    weight_decay: float = 0.1
    dropout: float = 0.3
    batch_size: int = 96
    batch_tokens: int = 8192
    epochs: int = 18
    min_updates: int = 300
    check_every: int = 0

    context: ScorerContext = "attention"
    direction: ScorerDirection = "both"
    source_vocabulary: int = 50_000
    target_vocabulary: int = 50_000
    min_count: int = 2
    max_length: int = 200
    cell: Literal["lstm", "sigmoid"] = "lstm"
    embedding_size: int = 128
    hidden_size: int = 192
    classes: int = 30
    topics: int = 100
    backpropagation_steps: int = 0
    empties_bag: bool = True
    context_at: Literal["input", "output"] = "input"
    source_subwords: int = 6000
    centred: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_fields(
            self,
            **dict.fromkeys(("source_vocabulary", "target_vocabulary", "min_count"), (1, 10**7)),
            **dict.fromkeys(("embedding_size", "hidden_size", "classes", "topics"), (1, 8192)),
            max_length=(1, 1000),
            backpropagation_steps=(0, 10**4),
            source_subwords=(0, 10**6),
        )
        if self.context == "attention" and (self.cell != "lstm" or self.backpropagation_steps):
            raise OptionError(
                "context='attention' requires cell='lstm' and backpropagation_steps=0, "
                f"not cell={self.cell!r} and backpropagation_steps={self.backpropagation_steps}"
            )
        if self.cell == "sigmoid":
            _validate_equal_sizes(self, "cell='sigmoid'", "embedding_size", "hidden_size")


def validate_setting_name(settings: TrainingSettings, name: str) -> None:
    """Raise `OptionError`, with the closest valid name, unless `name` is a field of `settings`."""
    valid_names = [field.name for field in fields(settings)]
    if name in valid_names:
        return
    message = f"there is no setting {name!r}"
    if close_matches := get_close_matches(name, valid_names, n=1):
        message += f": did you mean {close_matches[0]}?"
    raise OptionError(message)


def parse_setting(settings: TrainingSettings, assignment: str) -> tuple[str, Any]:
    """Parse `name=value` into a field name of `settings` and a value of that field's type."""
    name, separator, text = (part.strip() for part in assignment.partition("="))
    if not separator:
        raise OptionError(f"a setting must have the form name=value, not {assignment!r}")
    name = name.replace("-", "_")
    validate_setting_name(settings, name)
    field_type = next(field.type for field in fields(settings) if field.name == name)
    try:
        if field_type is bool:
            return name, _BOOL_BY_NAME[text.lower()]
        return name, field_type(text) if isinstance(field_type, type) else text
    except (KeyError, ValueError) as error:
        expected = _TYPE_DESCRIPTIONS[field_type]
        raise OptionError(f"{name} must be {expected}, not {text!r}") from error


def _validate_equal_sizes(
    settings: TrainingSettings, condition: str, first_name: str, second_name: str
) -> None:
    first_size, second_size = getattr(settings, first_name), getattr(settings, second_name)
    if first_size != second_size:
        raise OptionError(
            f"{condition} requires {first_name} ({first_size}) "
            f"to equal {second_name} ({second_size})"
        )
