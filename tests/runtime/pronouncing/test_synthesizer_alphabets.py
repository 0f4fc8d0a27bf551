import random
import string

import pytest

from agree_decode import Pronouncer, pronounce
from agree_decode.runtime.pronouncing.phones import IPA_BY_PHONE, starts_with_vowel
from agree_decode.runtime.pronouncing.rendering import render_punctuation, render_words

# The English part of each model's symbol table.
SYMBOLS = {
    "espeak": set("abdefhijklmnopstuvwzæðŋɐɑɔəɛɜɡɪɹʃʊʌʒθˈˌː.,;:!?"),
    "misaki": set('AIOTWYbdfhijklmnpstuvwzæðŋɐɑɔəɛɜɡɪɹʃʊʌʒʤʧθᵊᵻˈˌ;:,.!?—…"()“”'),
}


@pytest.mark.parametrize("alphabet", SYMBOLS)
def test_render_words_uses_only_model_symbols_and_is_independent_of_batch(alphabet):
    generator = random.Random(0)
    inventory = [
        phone + digit
        for phone in IPA_BY_PHONE
        if phone.isalpha()
        for digit in ("012" if starts_with_vowel(phone) else [""])
    ]
    phones = [
        " ".join(generator.choices(inventory, k=generator.randint(1, 5))) for _ in range(3000)
    ]
    actual = render_words(["word"] * len(phones), phones, alphabet)
    assert set("".join(actual)) <= SYMBOLS[alphabet]
    assert actual == [render_words(["word"], [item], alphabet)[0] for item in phones]
    assert render_words([], [], alphabet) == []


@pytest.mark.parametrize("alphabet", SYMBOLS)
def test_render_punctuation_uses_only_model_symbols(alphabet):
    marks = [*string.punctuation, *"‘’“”«»–—…¿•", "...", "--"]
    actual = "".join(render_punctuation(mark, alphabet) for mark in marks)
    assert set(".,;:!?") <= set(actual) <= SYMBOLS[alphabet]


@pytest.mark.parametrize(
    ("text", "espeak", "misaki"),
    [
        ("the third choice", "ðə θˈɜːd tʃˈɔɪs", "ðə θˈɜɹd ʧˈYs"),
        ("a little water", "ɐ lˈɪtəl wˈɔːtəɹ", "ɐ lˈɪTᵊl wˈɔTəɹ"),
        ("He judges a company", "hiː dʒˈʌdʒɪz ɐ kˈʌmpəni", "hi ʤˈʌʤᵻz ɐ kˈʌmpəni"),
        ("a better idea", "ɐ bˈɛtəɹ aɪdˈiːə", "ɐ bˈɛTəɹ Idˈiə"),
        ("go to town to eat", "ɡˈoʊ tə tˈaʊn tuː ˈiːt", "ɡˈO tə tˈWn tu ˈit"),
        ("What is it for?", "wˌʌt ɪz ɪt fˈɔːɹ?", "wˌʌt ɪz ɪt fˈɔɹ?"),
        ("Take it.", "tˈeɪk ɪt.", "tˈAk ɪt."),
        ("her apple", "hɜːɹ ˈæpəl", "hɜɹ ˈæpᵊl"),
        ("it", "ˈɪt", "ˈɪt"),
        ("the IT plan", "ði aɪtˈiː plˈæn", "ði ˌItˈi plˈæn"),
        ('"No!" -- (yes)...', "nˈoʊ! jˈɛs.", '"nˈO!" — (jˈɛs)…'),
    ],
)
def test_pronounce_follows_synthesizer_conventions(text, espeak, misaki):
    assert pronounce(text, alphabet="espeak").phones == espeak
    assert pronounce(text, alphabet="misaki").phones == misaki


def test_pronounce_keeps_lexicon_vowel_of_function_word():
    pronouncer = Pronouncer(alphabet="espeak", lexicon={"was": "W UH1 Z"})
    assert pronouncer.pronounce(["was red"])[0].phones == "wʊz ɹˈɛd"
