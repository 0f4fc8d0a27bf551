"""A metric as sufficient statistics per item and a score of their sum, to resample and tune."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Statistics = NDArray[np.float64]


class Item(NamedTuple):
    """The hypotheses and references of one source, for `evaluate`.

    Attributes:
        candidates: The system's hypotheses, best first. It may be empty.
        references: One or more correct outputs.
    """

    candidates: Sequence[str]
    references: Sequence[str]

    @property
    def best(self) -> str:
        """The first candidate, or an empty string if there is none."""
        return self.candidates[0] if self.candidates else ""


class Metric(ABC):
    @abstractmethod
    def compute_statistics(self, items: Sequence[Item]) -> Statistics:
        """Return the sufficient statistics of each item: [items, statistics]."""

    @abstractmethod
    def compute_score(self, totals: Statistics) -> float:
        """Return the corpus score of `totals`, the statistics summed over the items."""

    def compute_nbest_statistics(
        self, texts: Sequence[str], references: Sequence[str]
    ) -> Statistics:
        """Return [texts, statistics], with each text as the only hypothesis for `references`."""
        return self.compute_statistics([Item([text], references) for text in texts])

    def compute_scores(self, totals: Statistics) -> NDArray[np.float64]:
        """Apply `compute_score` to each row of `totals` ([rows, statistics])."""
        return np.array([self.compute_score(row) for row in totals])

    def compute_smooth_scores(self, totals: Statistics) -> NDArray[np.float64]:
        """Approximate `compute_scores` by a differentiable function, for gradient methods."""
        return self.compute_scores(totals)


@dataclass(frozen=True)
class RatioMetric(Metric):
    """The sum of the items' numerators divided by the sum of their denominators."""

    compute_item_statistics: Callable[[Item], tuple[float, float]]  # (numerator, denominator)

    def compute_statistics(self, items: Sequence[Item]) -> Statistics:
        return np.array([self.compute_item_statistics(item) for item in items], np.float64)

    def compute_score(self, totals: Statistics) -> float:
        return float(self.compute_scores(totals))

    def compute_scores(self, totals: Statistics) -> NDArray[np.float64]:
        return 100 * totals[..., 0] / np.maximum(totals[..., 1], 1)
