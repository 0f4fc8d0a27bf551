"""Looks up a word in user lexicons and then in the bundle's lexicon."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest, Task
from agree_decode.runtime.bundle.directory import Bundle, list_builtin_lexicons
from agree_decode.runtime.datatypes.lexicon_entry import LexiconEntry
from agree_decode.runtime.datatypes.results import Hypothesis, normalize_variants
from agree_decode.runtime.errors import BundleError
from agree_decode.runtime.lexicon.bundled import BundledLexicon, load_builtin_lexicon
from agree_decode.runtime.lexicon.user import Lexicons, open_lexicons
from agree_decode.runtime.text.confusables import APOSTROPHES
from agree_decode.runtime.text.normalization import normalize_text
from agree_decode.runtime.text.stress import compute_stressed_fraction, drop_stress

_MIN_WEIGHT = 1e-9  # keeps the log of a weight finite


class LexiconTable(Protocol):
    """Entries keyed by `Tokenizer.get_lookup_key`. A dict satisfies this protocol."""

    def get(self, key: str, /) -> Sequence[LexiconEntry] | None: ...


class UnstressedTable:
    """A view of a table that removes the stress marks from its targets."""

    def __init__(self, table: LexiconTable) -> None:
        self._table = table

    def get(self, key: str, /) -> list[LexiconEntry]:
        return [
            LexiconEntry(word, drop_stress(phones), weight)
            for word, phones, weight in self._table.get(key) or ()
        ]


class LexiconTableLoader:
    """Builds a model's lexicon tables. The bundle's lexicon is loaded on first use and cached."""

    def __init__(self, bundle: Bundle[AgreementManifest]) -> None:
        self._bundle = bundle

    def load_tables(self, lexicons: Lexicons, *, no_lexicon: bool) -> list[LexiconTable]:
        """Return the tables of `lexicons`, followed by the bundle's unless `no_lexicon` is set."""
        task = self._bundle.manifest.task
        tables: list[LexiconTable] = [lexicon.table(task) for lexicon in open_lexicons(lexicons)]
        if not no_lexicon and self._bundled_table is not None:
            tables.append(self._bundled_table)
        return tables

    @cached_property
    def _bundled_table(self) -> LexiconTable | None:
        manifest = self._bundle.manifest
        if "lexicon" in manifest.files:
            return BundledLexicon(self._bundle.get_path("lexicon"))
        if manifest.ready_lexicon is None:
            return None
        path = list_builtin_lexicons().get(manifest.ready_lexicon)
        if path is None:
            raise BundleError(
                f"{self._bundle.name}: the manifest's ready_lexicon={manifest.ready_lexicon!r} is "
                "not a built-in lexicon of this release"
            )
        table = load_builtin_lexicon(path)
        has_stress = compute_stressed_fraction(manifest.task.target.vocabulary.symbols) > 0
        return table if has_stress else UnstressedTable(table)


class LexiconLookup:
    """A callable that returns a word's variants from the first table that contains the word.

    It returns at most `n_best` variants, and no more than are needed to cover `mass` of their
    probability. A word that is in no table has no variants.
    """

    def __init__(
        self, task: Task, tables: Sequence[LexiconTable], n_best: int | None, mass: float
    ) -> None:
        self._tokenizer = task.source
        self._tables = tables
        self._n_best = n_best
        self._mass = mass
        self.has_tables = bool(tables)
        lone_table = tables[0] if len(tables) == 1 else None
        self._lone_bundled_table = lone_table if isinstance(lone_table, BundledLexicon) else None

    def __call__(self, word: str) -> tuple[Hypothesis, ...]:
        entries = self._find_entries(word)
        if not entries and not word.isalpha():
            # An apostrophe at either end may be a quotation mark.
            word = word.strip()
            stripped_words = (
                word.rstrip(APOSTROPHES),
                word.lstrip(APOSTROPHES),
                word.strip(APOSTROPHES),
            )
            for stripped_word in dict.fromkeys(stripped_words):
                if stripped_word != word and (entries := self._find_entries(stripped_word)):
                    word = stripped_word
                    break
        if not entries:
            return ()
        return normalize_variants(_rank_variants(word, entries)[: self._n_best], 1, self._mass)

    def _find_entries(self, word: str) -> Sequence[LexiconEntry] | None:
        """Look up `word`, and then its spelling in the characters that the model has."""
        tokenizer = self._tokenizer
        key, fallback_key = tokenizer.get_lookup_key(word), None
        if not word.isascii() and not (encoded := tokenizer.encode_source(word)).unknown:
            fallback_key = tokenizer.get_lookup_key(tokenizer.rules.detokenize(encoded.symbols))
        for table in self._tables:
            entries = table.get(key)
            # A user's lexicon may contrast Buße with Busse. If the model has no ß, its own
            # lexicon spells both with ss.
            if not entries and fallback_key and not ("ß" in key and isinstance(table, dict)):
                entries = table.get(fallback_key)
            if entries:
                return entries
        return None

    def get_best_target(self, word: str) -> str | None:
        """Return the text of `self(word)[0]`, with a fast path for a lone bundled lexicon."""
        if self._lone_bundled_table and word.isascii():
            target = self._lone_bundled_table.get_plain_target(self._tokenizer.get_lookup_key(word))
            if target or (target is None and word == word.strip(APOSTROPHES)):
                return target
        return variants[0].text if (variants := self(word)) else None


def _rank_variants(word: str, entries: Sequence[LexiconEntry]) -> list[Hypothesis]:
    """Convert `entries` to hypotheses, in descending order of weight (1 by default).

    If any entry matches `word` case-sensitively, the others are ignored.
    """
    if len(entries) > 1:
        normalized_word = normalize_text(word)
        entries = [entry for entry in entries if entry.source == normalized_word] or entries
    entry_weights: dict[str, float | None] = {}
    for entry in entries:
        entry_weights.setdefault(entry.target, entry.weight)
    effective_weights = {
        target: 1 if weight is None else max(weight, _MIN_WEIGHT)
        for target, weight in entry_weights.items()
    }
    total_weight = sum(effective_weights.values())
    return [
        Hypothesis(
            text=target,
            score=math.log(weight / total_weight),
            l2r=None,
            r2l=None,
            length=target.count(" ") + 1,
            weight=entry_weights[target],
        )
        for target, weight in sorted(effective_weights.items(), key=lambda item: -item[1])
    ]
