"""The Python API, which chains the stages: preprocessing, normalization and chunk reading."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched, chain
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Literal, get_args, overload

from agree_decode.runtime.agreement.model import Model, load
from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.lexicon.user import Lexicons, open_lexicons
from agree_decode.runtime.pronouncing.chunk_reader import (
    ChunkKey,
    ChunkReader,
    ChunkReading,
)
from agree_decode.runtime.pronouncing.lazy_pattern import compile_lazily
from agree_decode.runtime.pronouncing.normalization.normalizer import Normalizer, is_trigger
from agree_decode.runtime.pronouncing.normalization.rule import Span
from agree_decode.runtime.pronouncing.preprocessing import PlainText, preprocess_line
from agree_decode.runtime.pronouncing.rendering import Alphabet
from agree_decode.runtime.pronouncing.results import (
    Pronunciation,
    UnreadTextWarning,
    build_words,
    join_phones,
)
from agree_decode.runtime.pronouncing.tokens import Replacement, Source, TokenKey
from agree_decode.runtime.pronouncing.user_lexicon import UserLexicon
from agree_decode.runtime.pronouncing.word_resolver import WordResolver
from agree_decode.runtime.validation import validate_texts

DEFAULT_MODEL = "g2p-en-stress"
UnreadPolicy = Literal["warn", "refuse", "skip"]

_CHUNK = compile_lazily(r"—+|[^\s—]+")
_LINES_PER_BATCH = 8192
_MAX_CACHED_CHARACTERS = 1_000_000  # about 130,000 distinct words
_MAX_REPORTED_PARTS = 10  # unread substrings in one message
_has_unread_token = attrgetter("has_unread_token")
_SOURCE_BY_CATEGORY: dict[str, Source] = {
    "inline": "inline",
    "lexicon": "lexicon",
    "unread": "unread",
}


class Pronouncer:
    """Converts English text to phones. It is thread-safe and picklable, with a bounded cache.

    Args:
        model: A model, or the name or path of one, that outputs ARPAbet with stress.
        alphabet: "arpabet", "ipa", "espeak" (for Piper) or "misaki" (for Kokoro).
        lexicon: A `Lexicon`, a path or a dict from word to phones, or a list of these. An entry
            may be several words, and its phones may be ARPAbet with stress, IPA or misaki.
        on_unread: What to do with a line that has unreadable text, such as another script.
            "warn" sets its `error`, gives it no phones and issues an `UnreadTextWarning`.
            "refuse" does the same without the warning. "skip" pronounces the rest of the line.

    Raises:
        OptionError: `alphabet` or `on_unread` is unknown, or `model` does not output ARPAbet with
            stress.
        InputError: A lexicon is malformed or has an unknown phone.
        BundleError: `model` cannot be loaded.
    """

    def __init__(
        self,
        model: Model | str | PathLike[str] = DEFAULT_MODEL,
        *,
        alphabet: Alphabet = "arpabet",
        lexicon: Lexicons = None,
        on_unread: UnreadPolicy = "warn",
    ) -> None:
        _validate_choice("alphabet", alphabet, get_args(Alphabet))
        _validate_choice("on_unread", on_unread, get_args(UnreadPolicy))
        self._model = model if isinstance(model, Model) else load(model)
        if "AH0" not in self._model.bundle.manifest.task.target.vocabulary.token_to_id:
            raise OptionError(f"model must output ARPAbet with stress, as {DEFAULT_MODEL} does")
        self._alphabet = alphabet
        self._on_unread = on_unread
        self._lexicons = open_lexicons(lexicon)
        self._user_lexicon = UserLexicon(self._model, self._lexicons) if self._lexicons else None
        self._reset_caches()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[Model], Pronouncer], tuple[Model]]:
        """Pickle the arguments, without the caches and the lock."""
        options = {
            "alphabet": self._alphabet,
            "lexicon": self._lexicons,
            "on_unread": self._on_unread,
        }
        return partial(type(self), **options), (self._model,)  # type: ignore[arg-type]

    def pronounce(self, lines: Iterable[str]) -> list[Pronunciation]:
        """Pronounce each of `lines`.

        Args:
            lines: Texts, which may contain Markdown, HTML and line breaks.

        Returns:
            One result for each text, in order.

        Raises:
            TypeError: `lines` is a single string, or holds something other than strings.
        """
        return list(self.pronounce_iter(lines))

    def pronounce_iter(self, lines: Iterable[str]) -> Iterator[Pronunciation]:
        """Pronounce `lines` lazily, reading ahead one batch of 8,192.

        Args:
            lines: Texts, which may contain Markdown, HTML and line breaks.

        Returns:
            An iterator with one result for each text, in order.

        Raises:
            TypeError: `lines` is a single string, or holds something other than strings.
        """
        batches = batched(validate_texts(lines), _LINES_PER_BATCH, strict=False)
        return chain.from_iterable(map(self._pronounce_batch, batches))

    def _pronounce_batch(self, lines: Sequence[str]) -> list[Pronunciation]:
        plain_texts = list(map(preprocess_line, lines))
        with self._lock:
            if self._cached_character_count > _MAX_CACHED_CHARACTERS:
                self._reset_caches()
            try:
                readings = self._read_lines(plain_texts)
            except BaseException:  # such as KeyboardInterrupt, which leaves the caches incomplete
                self._reset_caches()
                raise
        results = list(map(self._build_result, lines, plain_texts, readings, strict=True))
        if self._on_unread == "warn":
            _warn_of_errors(results)
        return results

    def _reset_caches(self) -> None:
        self._reader = ChunkReader(WordResolver(self._model, self._user_lexicon), self._alphabet)
        self._seen_chunks: set[str] = set()
        self._trigger_chunks: set[str] = set()
        self._cached_character_count = 0

    def _read_lines(self, plain_texts: Sequence[PlainText]) -> list[list[ChunkReading]]:
        chunk_lists = [_split_chunks(plain_text.text) for plain_text in plain_texts]
        new_chunks = set(chain.from_iterable(chunk_lists)) - self._seen_chunks
        self._seen_chunks |= new_chunks
        self._trigger_chunks.update(filter(is_trigger, new_chunks))
        self._cached_character_count += sum(map(len, new_chunks))
        keys = list(map(self._normalize_line, plain_texts, chunk_lists, strict=True))
        return self._reader.read_lines(keys)

    def _normalize_line(self, plain_text: PlainText, chunks: list[str]) -> Sequence[ChunkKey]:
        text, _, fixed_spans = plain_text
        lexicon = self._user_lexicon
        if lexicon:
            fixed_spans = _add_phrases(lexicon, text, fixed_spans)
        if not fixed_spans and self._trigger_chunks.isdisjoint(chunks):
            return chunks
        normalizer = Normalizer(text, lexicon.has_entry if lexicon else None)
        spans = normalizer.find_spans(chunks, self._trigger_chunks, fixed_spans)
        # A span of several chunks is a new cache entry even if each of its chunks is not.
        self._cached_character_count += sum(span.end - span.start for span in spans)
        return _build_chunk_keys(text, spans) if spans else chunks

    def _build_result(
        self, line: str, plain_text: PlainText, readings: list[ChunkReading]
    ) -> Pronunciation:
        unread: tuple[str, ...] = ()
        if any(map(_has_unread_token, readings)):
            words = build_words(line, plain_text, readings, self._alphabet)
            unread = tuple(word.text for word in words if word.source == "unread")
        error = format_unread_parts(unread) if unread and self._on_unread != "skip" else None
        phones = "" if error else join_phones(readings, self._alphabet)
        return Pronunciation(line, phones, unread, error, plain_text, readings, self._alphabet)


@overload
def pronounce(  # type: ignore[overload-overlap]
    text: str, *, alphabet: Alphabet = ..., lexicon: Lexicons = ..., on_unread: UnreadPolicy = ...
) -> Pronunciation: ...
@overload
def pronounce(
    text: Iterable[str],
    *,
    alphabet: Alphabet = ...,
    lexicon: Lexicons = ...,
    on_unread: UnreadPolicy = ...,
) -> list[Pronunciation]: ...
def pronounce(
    text: str | Iterable[str],
    *,
    alphabet: Alphabet = "arpabet",
    lexicon: Lexicons = None,
    on_unread: UnreadPolicy = "warn",
) -> Pronunciation | list[Pronunciation]:
    """Pronounce one English text, or each of several, with the built-in model.

    Args:
        text: A string or an iterable of strings, which may contain Markdown and HTML.
        alphabet: "arpabet", "ipa", "espeak" (for Piper) or "misaki" (for Kokoro).
        lexicon: As for `Pronouncer`. It is loaded again at each call, so keep a `Pronouncer` to
            use one repeatedly.
        on_unread: "warn", "refuse" or "skip", as for `Pronouncer`.

    Returns:
        A result for a string, or a list with one result for each string.

    Raises:
        OptionError: `alphabet` or `on_unread` is unknown.
        InputError: A lexicon is malformed or has an unknown phone.
    """
    if lexicon is None:
        pronouncer = _get_shared_pronouncer(alphabet, on_unread)
    else:
        pronouncer = Pronouncer(
            _load_default_model(), alphabet=alphabet, lexicon=lexicon, on_unread=on_unread
        )
    return pronouncer.pronounce([text])[0] if isinstance(text, str) else pronouncer.pronounce(text)


def format_unread_parts(unread: Sequence[str]) -> str:
    return f"can't read {', '.join(repr(part[:40]) for part in unread[:_MAX_REPORTED_PARTS])}"


@cache
def _load_default_model() -> Model:
    return load(DEFAULT_MODEL)


@cache
def _get_shared_pronouncer(alphabet: Alphabet, on_unread: UnreadPolicy) -> Pronouncer:
    return Pronouncer(_load_default_model(), alphabet=alphabet, on_unread=on_unread)


def _validate_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _warn_of_errors(results: Sequence[Pronunciation]) -> None:
    if errors := [result.error for result in results if result.error]:
        message = (
            f"{len(errors)} of {len(results)} texts got no phones, the first because pronounce "
            f"{errors[0]}; see Pronunciation.error, or pass on_unread='skip'"
        )
        # The prefix makes the warning point at the caller's line.
        package_directory = str(Path(__file__).parent)
        warnings.warn(message, UnreadTextWarning, skip_file_prefixes=(package_directory,))


def _split_chunks(text: str) -> list[str]:
    return _CHUNK.findall(text) if "—" in text else text.split()


def _add_phrases(lexicon: UserLexicon, text: str, inline_spans: Sequence[Span]) -> list[Span]:
    """Return `inline_spans` and the lexicon's phrases between them, in text order."""
    spans: list[Span] = []
    position = 0
    for span in inline_spans:
        spans += *lexicon.find_phrases(text, position, span.start), span
        position = span.end
    return spans + lexicon.find_phrases(text, position, len(text))


def _build_chunk_keys(text: str, spans: Sequence[Span]) -> list[ChunkKey]:
    """Split `text` into chunks, treating each span as a run of non-whitespace characters."""
    keys: list[ChunkKey] = []
    parts: list[TokenKey] = []  # of the chunk that is still open
    position = 0
    for span in [*spans, None]:
        gap = text[position : span.start if span else None]
        chunks = _split_chunks(gap)
        if parts and gap and not _is_chunk_boundary(gap[0]):
            parts.append(chunks.pop(0))
        is_prefix = span and gap and not _is_chunk_boundary(gap[-1])
        if parts and (chunks or not span or (gap and not is_prefix)):
            keys.append(tuple(parts))
            parts = []
        if is_prefix and chunks:
            parts.append(chunks.pop())
        keys += chunks
        if span:
            source = _SOURCE_BY_CATEGORY.get(span.category, "rule")
            parts.append(Replacement(text[span.start : span.end], span.spoken, source, span.phones))
            position = span.end
    return keys


def _is_chunk_boundary(character: str) -> bool:
    return character.isspace() or character == "—"
