"""User lexicons: loading, and validation against a model's phone set."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from os import PathLike

from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.lexicon_entry import LexiconEntry, split_variants
from agree_decode.runtime.errors import InputError, OptionError
from agree_decode.runtime.formats.corpus import read_entry_blocks
from agree_decode.runtime.formats.files import Encoding, TextFile
from agree_decode.runtime.formats.layouts import Layout, LayoutName
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.text.stress import (
    Stress,
    compute_stressed_fraction,
    drop_stress,
    has_stress_mismatch,
)
from agree_decode.runtime.validation import validate_iterable

type LexiconLike = Lexicon | Mapping[str, str] | str | PathLike[str]
type Lexicons = LexiconLike | Sequence[LexiconLike] | None

_STRESS_SAMPLE_SIZE = 1000
# The non-speech phones of Kaldi and the Montreal Forced Aligner, which are valid for any model.
_NOISE_PHONES = {"sil", "sp", "spn", "nsn", "noise", "lau", "garbage"}
_TRAILING_DELIMITER = re.compile(r"[|:=,;](?<=\w.)$")
_DELIMITED_SUFFIX = re.compile(r"(?<=.)[|:=,;/](\S+)$")


def load_lexicon(
    path: str | PathLike[str],
    *,
    layout: LayoutName = "auto",
    header: bool | None = None,
    stress: Stress | None = None,
    encoding: Encoding = "utf-8",
    any_phones: bool = False,
) -> Lexicon:
    """Read a lexicon file, for the `lexicon` argument of `Model.decode` or `pronounce`.

    The phones and the stress marks are validated later, when a model first uses the lexicon.

    Args:
        path: The lexicon file, or "-" for standard input. A name that ends in `.gz` is
            decompressed, and one that ends in `.xml` is parsed as NEWS XML.
        layout: "tsv", "csv", "cmudict", "kaldi", "kaldip" or "mfa". "auto" detects the layout
            from the file name and the first lines.
        header: Whether the file has a header row. None detects one by its column names.
        stress: "drop" removes the stress marks, and "keep" keeps them. None keeps them, and
            requires that the lexicon and the model either both mark stress or both do not.
        encoding: The file's text encoding, or a mapping from paths to encodings in which the
            key "" gives the default.
        any_phones: Whether to accept phones that are not in the model's target vocabulary.

    Returns:
        The lexicon, which can be used with any number of models and calls.

    Raises:
        InputError: The file is unreadable, a line is malformed or lacks a word or a
            pronunciation, or the layout is ambiguous.
        OptionError: `layout` or `encoding` is not a valid name.
    """
    file = TextFile(path, encoding)
    entries = list(chain(*read_entry_blocks(file, Layout(layout, header, stress))))
    if not any(entry.source and entry.target for entry in entries):
        raise InputError(f"{file} has no word with a pronunciation")
    for line_number, (word, target, _) in enumerate(entries, 1):
        if bool(word) != bool(target):
            missing_field = "pronunciation" if word else "word"
            message = (
                f"{(word or target)[:40]!r} has no {missing_field}: add one, or delete the line"
            )
            raise file.make_error(line_number, message)
    return Lexicon(entries, must_match_stress=stress is None, file=None if any_phones else file)


def open_lexicons(lexicons: Lexicons) -> list[Lexicon]:
    """Convert a `lexicon` argument to a list, loading each path with the default options."""
    if isinstance(lexicons, Lexicon | Mapping | str | PathLike):
        lexicons = [lexicons]
    return [_open_lexicon(lexicon) for lexicon in lexicons or []]


def _open_lexicon(lexicon: LexiconLike) -> Lexicon:
    if isinstance(lexicon, Lexicon):
        return lexicon
    return Lexicon(lexicon.items()) if isinstance(lexicon, Mapping) else load_lexicon(lexicon)


class Lexicon:
    """Words with known pronunciations, which a model looks up instead of decoding them.

    Use `load_lexicon` to read one from a file. A word with several entries has several variants.

    Args:
        entries: (word, pronunciation) pairs, (word, pronunciation, weight) triples, or a mapping
            from words to pronunciations. A weight is a probability or a count, and defaults to 1.
        must_match_stress: Whether it is an error if only one of the lexicon and the model marks
            stress.
        file: The file that `entries` was read from, with one entry per line. If it is given, the
            phones are validated against the model's, and an error names the line.

    Raises:
        TypeError: `entries` is a string or a data frame, or an entry is not a pair or a triple.
    """

    def __init__(
        self,
        entries: Iterable[tuple[str, str] | LexiconEntry],
        *,
        must_match_stress: bool = False,
        file: TextFile | None = None,
    ) -> None:
        entries = entries.items() if isinstance(entries, Mapping) else entries
        self._entries = [_to_entry(entry) for entry in validate_iterable(entries, "entries")]
        self._must_match_stress = must_match_stress
        self._file = file
        # One tuple, so that threads never see a table paired with another task.
        self._cached_table: tuple[Task, dict[str, list[LexiconEntry]]] | None = None

    @property
    def sources(self) -> list[str]:
        """The word of each entry that has a pronunciation."""
        return [entry.source for entry in self._entries if entry.target]

    @property
    def targets(self) -> list[str]:
        """The pronunciation of each entry that has one."""
        return [entry.target for entry in self._entries if entry.target]

    def convert_targets(self, convert: Callable[[str, str], str]) -> Lexicon:
        """Copy the lexicon with its pronunciations rewritten, for example into another alphabet.

        Args:
            convert: A function from a word and one of its pronunciations to a new pronunciation.

        Returns:
            A lexicon with the same words, weights and validation settings.

        Raises:
            InputError: `convert` raised `ValueError`. The message names the line or the word.
        """
        entries = []
        for line_number, (word, target, weight) in enumerate(self._entries, 1):
            try:
                variants = [convert(word, text) for text in split_variants(target) if text]
            except ValueError as error:
                if self._file:
                    raise self._file.make_error(line_number, str(error)) from error
                raise InputError(f"the lexicon entry for {word[:40]!r}: {error}") from error
            target = f"/{'/, /'.join(variants)}/" if len(variants) > 1 else "".join(variants)
            entries.append(LexiconEntry(word, target, weight))
        return Lexicon(entries, must_match_stress=self._must_match_stress, file=self._file)

    def table(self, task: Task) -> dict[str, list[LexiconEntry]]:
        """Validate the entries against a model, and index them by its lookup keys.

        Args:
            task: The model's tokenizers: `model.bundle.manifest.task`.

        Returns:
            The entries of each word, keyed by the word as the source tokenizer normalizes it.
            The table for the most recent `task` is cached.

        Raises:
            InputError: The lexicon has a `file`, the model maps single words to phones, and an
                entry has a phone that is not in the target vocabulary.
            OptionError: `must_match_stress` is set, and only one of the lexicon and the model
                marks stress.
        """
        if (cached := self._cached_table) and cached[0] is task:
            return cached[1]
        # An open vocabulary lacks the rare phones of its own training data.
        has_phone_set = task.target.rules.unit == "words" and not task.target.vocabulary.is_open
        if self._file and task.reads_single_words and has_phone_set:
            self._validate_phones(self._file, task)
        if self._must_match_stress:
            self._validate_stress(task.target.vocabulary.symbols)
        table: dict[str, list[LexiconEntry]] = {}
        for word, target, weight in self._entries:
            if target and (key := task.source.get_lookup_key(word)):
                variants = [
                    LexiconEntry(normalize_text(word), " ".join(variant.split()), weight)
                    for variant in split_variants(target)
                ]
                table.setdefault(key, []).extend(variants)
        self._cached_table = task, table
        return table

    def _validate_stress(self, model_phones: Sequence[str]) -> None:
        """Raise `OptionError` if only one of the lexicon and `model_phones` marks stress."""
        sample = self._entries[:: 1 + len(self._entries) // _STRESS_SAMPLE_SIZE]
        stressed_fraction = compute_stressed_fraction(entry.target for entry in sample)
        model_has_stress = compute_stressed_fraction(model_phones) > 0
        if not has_stress_mismatch(stressed_fraction, 1 if model_has_stress else 0):
            return
        if model_has_stress:
            raise OptionError(
                "the model marks stress and the lexicon does not: load the lexicon with "
                "stress='keep' (--stress keep) to mix them"
            )
        raise OptionError(
            "the lexicon marks stress and the model does not: load the lexicon with stress='drop' "
            "(--stress drop) to remove its marks, or stress='keep' (--stress keep) to mix them"
        )

    def _validate_phones(self, file: TextFile, task: Task) -> None:
        """Raise `InputError` at the first entry with a phone outside the target vocabulary.

        A headword that ends in a delimiter, or in one and a phone, is rejected too. All indicate
        that the file was parsed with the wrong layout.
        """
        rules = task.target.rules
        symbols = task.target.vocabulary.symbols + task.held_out_symbols
        # A stress mark that is a token of its own reduces to the empty string.
        model_phones = {normalize_text(drop_stress(phone)) for phone in symbols} | {""}
        targets = [" ".join(split_variants(entry.target)) for entry in self._entries]
        unknown_phones = {
            phone
            for phone in set(" ".join(targets).split())
            if normalize_text(drop_stress(rules.normalize(phone))) not in model_phones
            and phone.lower() not in _NOISE_PHONES
        }
        for line_number, ((word, _, _), target) in enumerate(
            zip(self._entries, targets, strict=True), 1
        ):
            if unknown_phones and not unknown_phones.isdisjoint(target.split()):
                unknown_phone = next(phone for phone in target.split() if phone in unknown_phones)
                reason = f"{unknown_phone[:40]!r} is not one of the model's phones"
            elif _TRAILING_DELIMITER.search(word) and task.source.encode(word[-1]).unknown:
                reason = f"the word {word[:40]!r} ends in a delimiter"
            elif _ends_in_phone(word, model_phones):
                reason = f"the word {word[:40]!r} ends in a delimiter and a phone"
            else:
                continue
            hint = "separate words from phones with a tab, or set any_phones=True (--any-phones)"
            raise file.make_error(line_number, f"{reason}: {hint}")


def _ends_in_phone(word: str, phones: set[str]) -> bool:
    """Return whether `word` ends in a delimiter and one of `phones`, as in `tomato|T`."""
    match = None if word.isalpha() else _DELIMITED_SUFFIX.search(word)
    return match is not None and drop_stress(match[1]) in phones


def _to_entry(fields: tuple[str, str] | LexiconEntry) -> LexiconEntry:
    validate_iterable(fields, "each item of entries")
    return LexiconEntry(*fields)
