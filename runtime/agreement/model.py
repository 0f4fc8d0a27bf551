"""The public API of an agreement model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from os import PathLike
from typing import Literal, Unpack

from agree_decode.runtime.agreement.graphs import GraphDecoder, load_analogies
from agree_decode.runtime.agreement.line_decoding import LineDecoder
from agree_decode.runtime.agreement.scoring import ForcedScorer
from agree_decode.runtime.agreement.text_decoding import TextDecoder
from agree_decode.runtime.arrays import FloatArray
from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest
from agree_decode.runtime.bundle.directory import DEFAULT_MODEL, Bundle, open_bundle
from agree_decode.runtime.datatypes.device import DeviceOptions, SearchBackendName
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.datatypes.nbest import NBest, iterate_windows
from agree_decode.runtime.datatypes.results import PairScore, Result
from agree_decode.runtime.datatypes.search_options import (
    ScoreOverrides,
    SearchOptions,
    SearchOverrides,
)
from agree_decode.runtime.engine.base_model import BaseModel, GraphCache
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.lexicon.lookup import LexiconLookup, LexiconTableLoader
from agree_decode.runtime.lexicon.user import Lexicons
from agree_decode.runtime.search.objective import Objective
from agree_decode.runtime.validation import validate_text_pairs, validate_texts

_WINDOW_SIZE = 16384  # the number of hypotheses or pairs that a lazy method buffers
_GPU_WINDOW_SIZE = 8 * _WINDOW_SIZE


def load(
    model: str | PathLike[str] = DEFAULT_MODEL,
    *,
    device: str = "auto",
    threads: int | None = None,
    batch_size: int | None = None,
    search_backend: SearchBackendName = "auto",
) -> Model:
    """Load an agreement model.

    Args:
        model: The name of a built-in model, a bundle directory, or a run directory that contains
            a bundle.
        device: "auto", "cpu", "cuda", "cuda:N", or several GPUs such as "cuda:0,1". "auto" runs
            small jobs on the CPU, and large ones on the first GPU if it is usable.
        threads: The number of CPU threads. The default is all available cores.
        batch_size: The number of inputs in a batch. The default depends on their length.
        search_backend: Where beam search and forced decoding keep their data. "host" selects
            in NumPy and caches every prefix; "device" runs whole searches in ONNX graphs. Their
            results are equal up to rounding. "auto" is "device" on a GPU, and "host" on the CPU.

    Returns:
        The model.

    Raises:
        BundleError: The bundle is missing, damaged, a scorer, or from a newer release.
        DeviceError: A GPU that `device` names is unusable.
        OptionError: `device` or `search_backend` is invalid, or `threads` or `batch_size` is
            less than 1.
    """
    device_options = DeviceOptions(device, threads, batch_size, search_backend)
    return Model(open_bundle(model, AgreementManifest), device_options)


class Model(BaseModel[AgreementManifest]):
    """A left-to-right and a right-to-left ensemble that decode and score text together.

    Create one with `load`. A model is thread-safe, is pickled as a reference to its bundle, and
    implements the `Feature` protocol for reranking.
    """

    feature_name = "Agreement"
    feature_parts = ("_l2r", "_r2l")

    def __init__(self, bundle: Bundle[AgreementManifest], device_options: DeviceOptions) -> None:
        super().__init__(bundle, device_options)
        self._task = bundle.manifest.task
        member_directions = {member.direction for member in bundle.manifest.members}
        self._directions = [name for name in DIRECTIONS if name in member_directions]
        self._table_loader = LexiconTableLoader(bundle)
        threads = self._batcher.threads_per_worker
        get_analogies = cache(lambda: load_analogies(bundle))  # shared by directions and devices
        self._graph_cache: GraphCache[Direction, GraphDecoder] = GraphCache(
            lambda direction, devices: GraphDecoder(
                bundle, direction, devices, threads, get_analogies(), device_options.search_backend
            )
        )
        self._scorer = ForcedScorer(self._task, self._directions, self._get_decoders, self._batcher)

    @property
    def defaults(self) -> SearchOptions:
        """The bundle's search options, which apply unless a call overrides them."""
        return self.bundle.manifest.defaults

    def decode(
        self,
        sources: Iterable[str],
        *,
        lexicon: Lexicons = None,
        no_lexicon: bool = False,
        split_sentences: bool | None = None,
        **options: Unpack[SearchOverrides],
    ) -> list[Result]:
        """Look up each source in the lexicons, and search for the outputs of the remaining ones.

        Args:
            sources: The input texts.
            lexicon: A `Lexicon`, the path of a lexicon file, or a list of either. They are
                consulted in order, before the bundle's lexicon. A lexicon returns all of a word's
                variants, unless `n_best` or `mass` limits them.
            no_lexicon: Whether to skip the bundle's lexicon. `alignments=True` implies it.
            split_sentences: Whether to decode each sentence of a source separately, and join the
                outputs. None does so if the model was trained on single sentences.
            **options: Fields of `SearchOptions` that override `defaults`.

        Returns:
            One result for each source, in input order. An invalid source raises no exception:
            its result has no hypotheses, and has the reason in `error`.

        Raises:
            OptionError: An option is unknown or invalid, or `alignments` is set for a model
                without attention.
            InputError: A lexicon is unreadable, or has symbols that the model cannot output.
            BundleError: A file of the bundle cannot be loaded.
            DeviceError: onnxruntime fails, or a single source does not fit in memory.
            TypeError: `sources` is a string or a table, or has an item that is not a string.
        """
        return list(
            self.decode_iter(
                sources,
                lexicon=lexicon,
                no_lexicon=no_lexicon,
                split_sentences=split_sentences,
                **options,
            )
        )

    def decode_iter(
        self,
        sources: Iterable[str],
        *,
        lexicon: Lexicons = None,
        no_lexicon: bool = False,
        split_sentences: bool | None = None,
        **options: Unpack[SearchOverrides],
    ) -> Iterator[Result]:
        """Decode lazily in fixed-size windows, so that memory use does not grow with the input.

        Args:
            sources: The input texts. The iterable may be infinite.
            lexicon: As in `decode`.
            no_lexicon: As in `decode`.
            split_sentences: As in `decode`.
            **options: Fields of `SearchOptions` that override `defaults`.

        Returns:
            An iterator with one result for each source, in input order.

        Raises:
            AgreeDecodeError: As in `decode`. Options and lexicons are validated by the call, and
                other errors are raised during iteration.
            TypeError: As in `decode`. Items are validated during iteration.
        """
        sources = validate_texts(sources)
        search_options = self.defaults.override(**options)
        direction = self._directions[0]
        if len(self._directions) == 1 and search_options.search != direction:
            raise OptionError(
                f"search={search_options.search!r} (--search) requires a direction that this model "
                f"was not trained for: use search={direction!r}"
            )
        if (
            search_options.alignments
            and not self._get_decoders([direction], 0)[direction].has_attention
        ):
            raise OptionError(
                "alignments=True (--alignments) requires attention, and this model has no attention"
            )
        # Lexicon entries have no alignments, so that option skips the bundle's lexicon.
        no_lexicon = no_lexicon or search_options.alignments
        tables = self._table_loader.load_tables(lexicon, no_lexicon=no_lexicon)
        lookup = LexiconLookup(self._task, tables, options.get("n_best"), search_options.mass)
        if split_sentences is None:
            split_sentences = self._task.reads_single_sentences
        create_decoder = partial(
            TextDecoder, self._task, self._get_decoders, self._batcher, lexicon_lookup=lookup
        )
        decoder = LineDecoder(self._task, search_options, lookup, create_decoder, split_sentences)
        windows = self._split_into_windows(sources, search_options.n_best)
        return chain.from_iterable(map(decoder.decode_lines, windows))

    def lookup(
        self, *, lexicon: Lexicons = None, no_lexicon: bool = False, n_best: int | None = None
    ) -> LexiconLookup:
        """Create a function that looks up words in the lexicons, and never runs the networks.

        Args:
            lexicon: As in `decode`.
            no_lexicon: Whether to skip the bundle's lexicon.
            n_best: The maximum number of variants for each word. The default is all of them.

        Returns:
            A function from a word to its variants in the first lexicon that has it, in descending
            order of probability. It returns an empty tuple for a word that is in no lexicon.

        Raises:
            InputError: A lexicon is unreadable, or has symbols that the model cannot output.
            BundleError: The bundle names a built-in lexicon that this release does not have.
        """
        tables = self._table_loader.load_tables(lexicon, no_lexicon=no_lexicon)
        return LexiconLookup(self._task, tables, n_best, 1)

    def score(
        self, pairs: Iterable[tuple[str, str]], **options: Unpack[ScoreOverrides]
    ) -> list[PairScore]:
        """Score each target, given its source, by forced decoding in both directions.

        Args:
            pairs: The (source, target) texts.
            **options: `l2r_weight`, `r2l_weight` or `length_penalty`, which override `defaults`.

        Returns:
            One result for each pair, in input order. An invalid pair raises no exception: its
            result has no scores, and has the reason in `error`.

        Raises:
            OptionError: An option is unknown or invalid.
            BundleError: A file of the bundle cannot be loaded.
            DeviceError: onnxruntime fails, or a single pair does not fit in memory.
            TypeError: `pairs` is a string or a table, or has an item that is not two strings.
        """
        return list(self.score_iter(pairs, **options))

    def score_iter(
        self, pairs: Iterable[tuple[str, str]], **options: Unpack[ScoreOverrides]
    ) -> Iterator[PairScore]:
        """Score lazily in fixed-size windows, so that memory use does not grow with the input.

        Args:
            pairs: The (source, target) texts. The iterable may be infinite.
            **options: As in `score`.

        Returns:
            An iterator with one result for each pair, in input order.

        Raises:
            AgreeDecodeError: As in `score`. Options are validated by the call, and other errors
                are raised during iteration.
            TypeError: As in `score`. Items are validated during iteration.
        """
        pairs = validate_text_pairs(pairs)
        search_options = self.defaults.override(**options)
        weights = (search_options.l2r_weight, search_options.r2l_weight)
        if len(self._directions) == 1:
            weights = (1.0, 0.0) if self._directions == ["l2r"] else (0.0, 1.0)
        objective = Objective(weights, search_options.length_penalty)
        score_window = partial(self._scorer.score_pairs, objective)
        return chain.from_iterable(map(score_window, self._split_into_windows(pairs)))

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[FloatArray]:
        """Score the candidates of n-best lists lazily, as a reranking feature.

        Args:
            lists: The n-best lists.

        Yields:
            For each list, an array of shape [candidates, 2] with the left-to-right and
            right-to-left log-probabilities. They are 0 if the source is blank.

        Raises:
            InputError: The model rejects a source or a candidate, for example as too long.
            BundleError: A file of the bundle cannot be loaded.
            DeviceError: onnxruntime fails, or a single candidate does not fit in memory.
        """
        for window in iterate_windows(lists, self._get_window_size()):
            yield from self._scorer.score_lists(window)

    def find_unknown_tokens(
        self, text: str, side: Literal["source", "target"]
    ) -> tuple[Sequence[str], int]:
        """Find the tokens of a text that are not in the model's vocabulary.

        Args:
            text: A source or a hypothesis.
            side: The vocabulary to use.

        Returns:
            The unknown tokens, with repeats, and the number of all tokens.
        """
        tokenizer = self._task.source if side == "source" else self._task.target
        symbols, token_to_id = tokenizer.rules.tokenize(text), tokenizer.vocabulary.token_to_id
        return [symbol for symbol in symbols if symbol not in token_to_id], len(symbols)

    def get_length_error(self, nbest_list: NBest) -> str | None:
        """Check whether a list is too long for `score_lists`.

        Args:
            nbest_list: The list.

        Returns:
            The reason why its source or a candidate is too long, or None.
        """
        return self._scorer.get_length_error(nbest_list)

    def _get_window_size(self) -> int:
        return _GPU_WINDOW_SIZE if self._device_selector.uses_gpu else _WINDOW_SIZE

    def _split_into_windows[ItemT](
        self, items: Iterable[ItemT], n_best: int = 1
    ) -> Iterator[list[ItemT]]:
        """Yield windows of `items`, which grow once `device="auto"` has selected a GPU."""
        iterator = iter(items)
        while window := list(islice(iterator, max(1, self._get_window_size() // n_best))):
            yield window

    def _get_decoders(
        self, directions: Sequence[Direction], token_count: int
    ) -> dict[Direction, GraphDecoder]:
        """Return the decoders of those `directions` that the bundle has."""
        devices = self.select_devices(token_count)
        return {
            direction: self._graph_cache.get_graphs(direction, devices)
            for direction in directions
            if direction in self._directions
        }
