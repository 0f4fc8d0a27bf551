"""Converts a word in IPA, espeak-ng or misaki symbols to ARPAbet with stress."""

import re
import unicodedata

_PHONES_BY_SYMBOL = {
    symbol: phones
    for entry in [
        "ɑ ɒ a=AA",
        "æ=AE",
        "ʌ ə ɐ ᵊ=AH",
        "ɔ=AO",
        "aʊ W=AW",
        "aɪ I=AY",
        "ɛ=EH",
        "ɝ ɚ ɚɹ ɜ ɜɹ ɜr=ER",
        "eɪ e A=EY",
        "ɪ ᵻ ɨ=IH",
        "i=IY",
        "oʊ əʊ o O Q=OW",
        "oɹ=AO R",
        "ɔɪ Y=OY",
        "ʊ=UH",
        "u=UW",
        "b=B",
        "tʃ ʧ=CH",
        "d=D",
        "ð=DH",
        "f=F",
        "ɡ g=G",
        "h=HH",
        "dʒ ʤ=JH",
        "k x=K",
        "l ɫ=L",
        "l̩=AH L",
        "m=M",
        "m̩=AH M",
        "n=N",
        "n̩=AH N",
        "ŋ=NG",
        "p=P",
        "ɹ r=R",
        "s=S",
        "ʃ=SH",
        "t ɾ ʔ T=T",
        "θ=TH",
        "v=V",
        "w ʍ=W",
        "j=Y",
        "z=Z",
        "ʒ=ZH",
    ]
    for symbols, phones in [entry.split("=")]
    for symbol in symbols.split()
}
_STRESS_BY_MARK = {"ˈ": "1", "'": "1", "ˌ": "2"}
_REDUCED_VOWELS = ("ə", "ᵊ", "ɐ", "ɚ", "ɚɹ", "ᵻ", "əɹ", "l̩", "m̩", "n̩")
_IGNORED = str.maketrans("", "", "ː:ˑʰʲ\u0361\u035c\u032f\u200d")
# əɹ is one phone, unless its ɹ starts a stressed syllable.
_SYMBOL = re.compile(
    "|".join(["əɹ(?![ˈˌ])", *sorted(_PHONES_BY_SYMBOL, key=len, reverse=True), r"[^\s.]"])
)


def parse_phones(text: str) -> str:
    """Convert one word. A stress mark may precede its syllable or its vowel.

    Without any mark, the first full vowel gets the primary stress.

    Raises:
        ValueError: `text` is empty or has an unknown symbol.
    """
    symbols = _SYMBOL.findall(unicodedata.normalize("NFC", text).translate(_IGNORED))
    needs_stress = _STRESS_BY_MARK.keys().isdisjoint(symbols)
    phones: list[str] = []
    stress = "0"
    for symbol in symbols:
        if symbol in _STRESS_BY_MARK:
            stress = _STRESS_BY_MARK[symbol]
            continue
        if symbol not in _PHONES_BY_SYMBOL and symbol != "əɹ":
            raise ValueError(f"{symbol!r} is not an English phone in IPA or misaki")
        first, *trailing_phones = _PHONES_BY_SYMBOL.get(symbol, "ER").split()
        if first[0] in "AEIOU":
            if needs_stress and symbol not in _REDUCED_VOWELS:
                stress, needs_stress = "1", False
            first, stress = first + stress, "0"
        phones += first, *trailing_phones
    if not phones:
        raise ValueError(f"{text!r} has no phones")
    return " ".join(phones)
