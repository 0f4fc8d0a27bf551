"""The models that a server has loaded, and the validation of requests against its limits."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from agree_decode.cli.json_lines import BatchFunction
from agree_decode.cli.nbest_requests import parse_nbest_request
from agree_decode.cli.server.schemas import (
    DecodeRequest,
    PronounceRequest,
    RerankRequest,
    ScoreRequest,
)
from agree_decode.runtime import Lexicon, Model, NBest, OptionError, Pronouncer
from agree_decode.runtime.formats.writers import build_pair_record, build_result_record
from agree_decode.runtime.pronouncing.pronouncer import DEFAULT_MODEL as PRONOUNCE_MODEL
from agree_decode.runtime.pronouncing.rendering import Alphabet
from agree_decode.runtime.pronouncing.results import build_pronunciation_record


@dataclass(frozen=True)
class ServerLimits:
    max_request_bytes: int
    max_inputs: int
    max_beam_size: int
    max_queue: int


class Job(NamedTuple):
    """The arguments of `RequestBatcher.submit_items`."""

    batch_key: Hashable
    process_items: BatchFunction[Any]
    items: Sequence[Any]


class Service:
    """Turns each request into a job, or raises `OptionError` or `InputError`.

    `models` is keyed by the name that requests use, and its first entry is the default.
    """

    def __init__(
        self,
        models: Mapping[str, Model],
        limits: ServerLimits,
        lexicons: Sequence[Lexicon] = (),
        rerank_lists: BatchFunction[NBest] | None = None,
    ) -> None:
        self.models = models
        self.limits = limits
        self._rerank_lists = rerank_lists

        @cache
        def get_pronouncer(alphabet: Alphabet) -> Pronouncer:
            model = models[PRONOUNCE_MODEL]
            return Pronouncer(model, alphabet=alphabet, lexicon=lexicons, on_unread="refuse")

        self._get_pronouncer = get_pronouncer
        if lexicons:  # an invalid lexicon fails at start-up, and not in a request
            get_pronouncer("arpabet")

    def build_decode_job(self, request: DecodeRequest) -> Job:
        model, options = self._get_model(request.model), request.get_options()
        for name in ("beam_size", "n_best"):
            if options.get(name, 0) > self.limits.max_beam_size:
                raise OptionError(
                    f"{name} is {options[name]}, and the limit is {self.limits.max_beam_size} "
                    "(--max-beam-size)"
                )
        if "mass" not in options:  # as in `decode`, this also limits a lexicon's variants
            options.setdefault("n_best", model.defaults.n_best)
        return Job(
            (model, *options.items()),
            lambda sources: map(build_result_record, model.decode_iter(sources, **options)),
            self._validate_input_count("sources", request.sources),
        )

    def build_score_job(self, request: ScoreRequest) -> Job:
        model, options = self._get_model(request.model), request.get_options()
        return Job(
            (model, *options.items()),
            lambda pairs: map(build_pair_record, model.score_iter(pairs, **options)),
            [(x.source, x.text) for x in self._validate_input_count("pairs", request.pairs)],
        )

    def build_pronounce_job(self, request: PronounceRequest) -> Job:
        return Job(
            request.alphabet,
            lambda texts: map(
                build_pronunciation_record, self._get_pronouncer(request.alphabet).pronounce(texts)
            ),
            self._validate_input_count("texts", request.texts),
        )

    def build_rerank_job(self, request: RerankRequest) -> Job:
        if self._rerank_lists is None:
            raise OptionError("/rerank requires a server that was started with --weights")
        lists = self._validate_input_count("lists", request.lists)
        records = (nbest_list.model_dump(exclude_none=True) for nbest_list in lists)
        return Job(None, self._rerank_lists, list(map(parse_nbest_request, records)))

    def _get_model(self, name: str | None) -> Model:
        if name is None:
            return next(iter(self.models.values()))
        if name not in self.models:
            raise OptionError(f"model must be one of {', '.join(self.models)}, not {name!r:.60}")
        return self.models[name]

    def _validate_input_count[ItemT](self, name: str, items: list[ItemT]) -> list[ItemT]:
        if len(items) > self.limits.max_inputs:
            raise OptionError(
                f"{name} has {len(items)} items, and the limit is {self.limits.max_inputs} "
                "(--max-inputs)"
            )
        return items
