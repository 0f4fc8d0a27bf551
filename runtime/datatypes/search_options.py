"""Search options. A bundle stores its defaults, and each call may override them."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypedDict, Unpack

from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.validation import validate_fields

SearchAlgorithm = Literal["exact", "union", "polynomial", "vanilla", "l2r", "r2l"]

MAX_BEAM_SIZE = 5000
MAX_POLYNOMIAL_BEAM_SIZE = 200  # the candidate count is quadratic in the beam size
_DEFAULT_N_BEST_WITH_MASS = 10


class ScoreOverrides(TypedDict, total=False):
    l2r_weight: float
    r2l_weight: float
    length_penalty: float


class SearchOverrides(ScoreOverrides, total=False):
    search: SearchAlgorithm
    beam_size: int
    n_best: int
    mass: float
    prune: float
    max_frontier: int
    alignments: bool


@dataclass(frozen=True)
class SearchOptions:
    """The options of a search. `Model.decode` takes each field as a keyword.

    Attributes:
        search: The algorithm. "exact" maximizes the agreement score and certifies the result.
            "vanilla" rescores the left-to-right beam, "union" both beams, and "polynomial" the
            concatenations of their prefixes and suffixes. "l2r" and "r2l" are beam searches in
            one direction.
        beam_size: The beam size, from 1 to 5000 (200 for "polynomial"). The exact search uses it
            only for sources that it does not certify.
        n_best: The maximum number of hypotheses for each source, in the same range.
        l2r_weight: The weight of the left-to-right log-probability, from 0 to 1000.
        r2l_weight: The weight of the right-to-left log-probability, from 0 to 1000.
        length_penalty: The score is divided by `(length + 1) ** length_penalty`. From 0 to 5;
            it must be 0 for "exact".
        prune: A beam drops prefixes that score more than this below the best of their step.
            From 0, which disables pruning, to 1000. The exact search ignores it.
        max_frontier: The largest beam size of the exact search, from 1 to 100,000.
        alignments: Whether to compute `Hypothesis.alignment` from the attention weights.
        mass: Truncates an n-best list once its cumulative probability reaches this fraction.

    Raises:
        OptionError: A field has the wrong type or is out of range, both weights are 0, or
            `search` is "exact" and `length_penalty` is not 0.
    """

    search: SearchAlgorithm = "exact"
    beam_size: int = 12
    n_best: int = 1
    l2r_weight: float = 1.0
    r2l_weight: float = 1.0
    length_penalty: float = 0.0
    prune: float = 0.0
    max_frontier: int = 256
    alignments: bool = False
    mass: float = 1.0

    def __post_init__(self) -> None:
        max_beam_size = MAX_POLYNOMIAL_BEAM_SIZE if self.search == "polynomial" else MAX_BEAM_SIZE
        validate_fields(
            self,
            beam_size=(1, max_beam_size),
            n_best=(1, max_beam_size),
            l2r_weight=(0, 1000),
            r2l_weight=(0, 1000),
            length_penalty=(0, 5),
            mass=(0, 1),
            prune=(0, 1000),
            max_frontier=(1, 100_000),
        )
        if not self.l2r_weight and not self.r2l_weight:
            raise OptionError("l2r_weight and r2l_weight are both 0; at least one must be positive")
        if self.search == "exact" and self.length_penalty:
            raise OptionError(
                f"search='exact' requires length_penalty=0, not {self.length_penalty}; "
                "use search='union' (--search union) with a length penalty"
            )

    def override(self, **changes: Unpack[SearchOverrides]) -> SearchOptions:
        """Return a copy with some fields replaced, and dependent fields adjusted.

        Unless `changes` sets the dependent field too, `search="exact"` sets `length_penalty` to
        0, a length penalty turns the exact search into "union", `mass` raises an `n_best` of 1
        to 10, and an `n_best` above 1 sets `prune` to 0.

        Args:
            **changes: New values, keyed by field name.

        Returns:
            The new options.

        Raises:
            OptionError: A keyword is not a field, or the resulting options are invalid.
        """
        if unknown_names := changes.keys() - SearchOverrides.__optional_keys__:
            valid_names = ", ".join(sorted(SearchOverrides.__optional_keys__))
            raise OptionError(f"unknown option {min(unknown_names)!r}; expected {valid_names}")
        if changes.get("search") == "exact":
            changes.setdefault("length_penalty", 0.0)
        if changes.get("length_penalty") and self.search == "exact":
            changes.setdefault("search", "union")
        if "mass" in changes and self.n_best == 1:
            changes.setdefault("n_best", _DEFAULT_N_BEST_WITH_MASS)
        if changes.get("n_best", 1) != 1:
            changes.setdefault("prune", 0.0)  # pruning could leave fewer than n_best hypotheses
        return replace(self, **changes)

    @property
    def width(self) -> int:
        """The effective beam size: the larger of `beam_size` and `n_best`."""
        return max(self.beam_size, self.n_best)

    @property
    def margin(self) -> float:
        """The effective pruning margin: `prune`, or infinity if `prune` is 0."""
        return self.prune or math.inf
