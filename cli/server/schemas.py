"""The request and response bodies. An option that is omitted takes the bundle's default."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from agree_decode.runtime.datatypes.search_options import SearchAlgorithm
from agree_decode.runtime.pronouncing.rendering import Alphabet


class _Body(BaseModel):
    # `str_min_length` makes pydantic decode each string, which rejects unpaired surrogates.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_min_length=0)


class ModelRequest(_Body):
    model: str | None = Field(None, description="A name that /health lists.")
    l2r_weight: float | None = None
    r2l_weight: float | None = None
    length_penalty: float | None = None

    def get_options(self) -> Any:
        """Return the keywords of `Model.decode` or `Model.score` that the request sets."""
        return self.model_dump(exclude={"model", "sources", "pairs"}, exclude_none=True)


class DecodeRequest(ModelRequest):
    sources: list[str]
    search: SearchAlgorithm | None = None
    n_best: int | None = None
    beam_size: int | None = None
    mass: float | None = None
    prune: float | None = None
    alignments: bool | None = None
    no_lexicon: bool | None = None


class Pair(_Body):
    source: str
    text: str


class ScoreRequest(ModelRequest):
    pairs: list[Pair]


class PronounceRequest(_Body):
    texts: list[str]
    alphabet: Alphabet = "arpabet"


class Candidate(_Body):
    text: str
    features: dict[str, float | list[float]] = {}
    alignment: str | None = Field(None, description="Word links, such as `0-0 1-2`.")


class NBestList(_Body):
    source: str = ""
    candidates: list[Candidate]


class RerankRequest(_Body):
    lists: list[NBestList]


class Results(BaseModel):
    results: list[dict[str, Any]] = Field(
        description="For each input, the object that the command writes with --json-lines."
    )


class Error(BaseModel):
    error: str
