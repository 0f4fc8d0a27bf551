"""Converts the results of `decode` from ARPAbet to IPA."""

import re
from collections.abc import Callable
from dataclasses import replace

import click

from agree_decode.runtime.bundle.agreement_manifest import Task
from agree_decode.runtime.datatypes.results import Result
from agree_decode.runtime.pronouncing.phones import is_arpabet, to_ipa

_IPA_LETTER = re.compile("[\u0250-\u02af]")
# Without a stress digit, these two are far more often the reduced vowels ə and ɚ than ʌ and ɝ.
_REDUCED_VOWELS = {"AH": "AH0", "ER": "ER0"}


def create_ipa_converter(task: Task, *, separate_phones: bool) -> Callable[[Result], Result]:
    """Return a function that converts a result. The results of an IPA model stay unchanged."""
    symbols = task.target.vocabulary.symbols
    if any(map(_IPA_LETTER.search, symbols)):
        return lambda result: result
    # A lexicon that a model is trained on may also have noise phones, such as `spn`.
    if task.target.rules.unit != "words" or 2 * sum(map(is_arpabet, symbols)) <= len(symbols):
        raise click.UsageError("--alphabet ipa requires a model that outputs ARPAbet or IPA")

    def convert_text(text: str) -> str:
        phones = [_REDUCED_VOWELS.get(phone, phone) for phone in text.split()]
        return " ".join(map(to_ipa, phones)) if separate_phones else to_ipa(" ".join(phones))

    return lambda result: replace(
        result,
        hypotheses=tuple(
            replace(hypothesis, text=convert_text(hypothesis.text))
            for hypothesis in result.hypotheses
        ),
    )
