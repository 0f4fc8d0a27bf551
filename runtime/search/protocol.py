"""The interfaces between the agreement searches, their backends and a model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from agree_decode.runtime.arrays import FloatArray, IntArray

NO_FORCED_TOKEN = -1
MASKED_TOKEN_COUNT = 2  # a beam excludes EOS below the minimum length, and the banned token


class StepOutput(NamedTuple):
    """The next-token log-probabilities for each row of a step."""

    scores: FloatArray  # [rows, vocabulary_size], or descending [rows, top_k] for a large one
    tokens: IntArray | None = None  # [rows, top_k]; None if column i of `scores` is token i


class GreedyOutput(NamedTuple):
    """Arrays of shape [rows, steps], in decoding order. Steps after EOS are undefined."""

    tokens: IntArray
    scores: FloatArray
    second_best_scores: FloatArray  # the highest log-probability among the step's other tokens


# (batch_indices [rows], forced_tokens [rows, steps]) -> output. A step whose forced token is
# NO_FORCED_TOKEN takes the argmax.
GreedyDecodeFunction = Callable[[IntArray, IntArray], GreedyOutput]


class DecoderState(Protocol):
    """The decoder states of one batch, addressed by row index.

    Row i is the initial state of source i, and each step appends rows.
    """

    @property
    def has_longer_lists(self) -> bool:
        """Whether `step` saves memory by listing fewer tokens than the `top_k` of `start`."""

    def step(self, parents: IntArray, tokens: IntArray, batch_indices: IntArray) -> StepOutput:
        """Feed `tokens[i]` to row `parents[i]`, which belongs to source `batch_indices[i]`."""

    def compute_full_lists(
        self, parents: IntArray, tokens: IntArray, batch_indices: IntArray
    ) -> StepOutput:
        """Repeat a step with all `top_k` tokens in its output, and append no rows."""

    def lookup_scores(self, rows: IntArray, tokens: IntArray) -> FloatArray:
        """Return the log-probability of `tokens[i]` after `rows[i]`. Only top-k models need it."""

    def seek(self, row: int) -> None:
        """Make the next step write from `row` on. Later rows are valid until it overwrites them."""


class Decoder(Protocol):
    """The model of one direction."""

    def start(self, source_ids: IntArray, top_k: int) -> AbstractContextManager[DecoderState]:
        """Encode zero-padded `source_ids`: [batch_size, max_length].

        The state can list at least the `top_k` most probable tokens of each step.
        """


class BeamRequest(NamedTuple):
    """A beam search in one direction. The limits have one element for each source of the batch.

    A finished hypothesis keeps its beam slot. A prefix is pruned if its score is not above its
    source's `min_scores`, or is more than `prune_margin` below the best of its step.
    """

    batch_indices: IntArray  # the sources to search; ascending, and not empty
    beam_size: int
    min_lengths: IntArray
    max_lengths: IntArray
    banned_token: int | None
    min_scores: FloatArray | None
    prune_margin: float


class BeamOutput(NamedTuple):
    """Every expansion that entered a beam, in order of step. An EOS expansion is a hypothesis."""

    batch_indices: IntArray
    parents: IntArray  # 1 + the index of the expansion that it extends; 0 for the empty prefix
    tokens: IntArray
    scores: FloatArray  # accumulated
    best_pruned_scores: FloatArray  # [batch_size]: a bound on every output that is not returned


class SearchBackend(Protocol):
    """One direction's model with an encoded batch: all that an agreement search needs."""

    @property
    def stops_early(self) -> bool:
        """Whether `min_scores` saves work in `score_sequences`."""

    @property
    def max_nodes_per_chunk(self) -> int:
        """The limit on hypotheses times their padded length, between rollbacks."""

    def run_beam_search(self, request: BeamRequest) -> BeamOutput: ...

    def score_sequences(
        self, batch_indices: IntArray, tokens: IntArray, min_scores: FloatArray | None = None
    ) -> FloatArray:
        """Return the log-probability of each of `tokens`, which are EOS-padded in reading order.

        Row i may stop, with a token score of -inf, once its sum is below `min_scores[i]`.
        """

    def rollback_on_exit(self) -> AbstractContextManager[None]:
        """Release the states that are computed inside the `with` block, when it ends."""
