"""Operations on stress-marked ARPAbet: letter names, suffixes and conversion to IPA."""

import re
from functools import lru_cache

_LETTER_NAMES = (
    "EY1,B IY1,S IY1,D IY1,IY1,EH1 F,JH IY1,EY1 CH,AY1,JH EY1,K EY1,EH1 L,EH1 M,EH1 N,OW1,P IY1,"
    "K Y UW1,AA1 R,EH1 S,T IY1,Y UW1,V IY1,D AH1 B AH0 L Y UW0,EH1 K S,W AY1,Z IY1"
)
_PHONES_BY_LETTER = dict(zip("abcdefghijklmnopqrstuvwxyz", _LETTER_NAMES.split(","), strict=True))
_SIBILANTS, _VOICELESS_CONSONANTS = {"S", "Z", "SH", "ZH", "CH", "JH"}, {"P", "T", "K", "F", "TH"}

_IPA_PAIRS = (
    "AA ɑ,AE æ,AH ʌ,AH0 ə,AO ɔ,AW aʊ,AY aɪ,EH ɛ,ER ɝ,ER0 ɚ,EY eɪ,IH ɪ,IY i,OW oʊ,OY ɔɪ,UH ʊ,UW u,"
    "B b,CH tʃ,D d,DH ð,F f,G ɡ,HH h,JH dʒ,K k,L l,M m,N n,NG ŋ,P p,R ɹ,S s,SH ʃ,T t,TH θ,V v,W w,"
    "Y j,Z z,ZH ʒ"
)
IPA_BY_PHONE = dict(item.split() for item in _IPA_PAIRS.split(","))
_STRESS_MARKS = {"1": "ˈ", "2": "ˌ"}
_R_BEFORE_STRESS = re.compile(r"ER0(?= \w+[12])")
_ONSET_CLUSTERS = (
    "P R,P L,P Y,B R,B L,B Y,T R,T W,D R,D W,K R,K L,K W,K Y,G R,G L,G W,G Y,F R,F L,F Y,V Y,TH R,"
    "SH R,HH Y,HH W,M Y,S P,S T,S K,S F,S M,S N,S L,S W,S P R,S P L,S P Y,S T R,S K R,S K W,S K Y"
)
_ONSETS = {tuple(item.split()) for item in _ONSET_CLUSTERS.split(",")}


def spell_letters(letters: str) -> str:
    """Return the letter names of ASCII `letters`, with primary stress on the last."""
    *leading_names, last_name = (_PHONES_BY_LETTER[letter] for letter in letters.lower())
    return " ".join([*(name.replace("1", "2") for name in leading_names), last_name])


def add_s_suffix(phones: str) -> str:
    """Append the plural or possessive suffix, whose form depends on the last phone."""
    last_phone = phones.rpartition(" ")[2]
    if last_phone in _SIBILANTS:
        return f"{phones} IH0 Z"
    return f"{phones} S" if last_phone in _VOICELESS_CONSONANTS else f"{phones} Z"


def add_clitic(phones: str, clitic: str) -> str:
    """Append `clitic`, the letters after an apostrophe: s, d, ll, re or ve."""
    if clitic == "s":
        return add_s_suffix(phones)
    clitic_phone = {"d": "D", "ll": "L", "re": "ER0", "ve": "V"}[clitic]
    needs_no_schwa = clitic == "re" or phones[-1].isdigit()
    return f"{phones} {clitic_phone}" if needs_no_schwa else f"{phones} AH0 {clitic_phone}"


def starts_with_vowel(phones: str) -> bool:
    return phones.startswith(("A", "E", "I", "O", "U"))


def is_arpabet(phone: str) -> bool:
    """Return whether `phone` is an ARPAbet phone, with or without a stress digit."""
    return phone.rstrip("012") in IPA_BY_PHONE


@lru_cache(1 << 14)
def to_ipa(phones: str) -> str:
    """Convert to IPA, with each stress mark before the maximal onset of its syllable."""
    phone_list = _R_BEFORE_STRESS.sub("AH0 R", phones).split()  # R is the next onset
    symbols = [
        IPA_BY_PHONE.get(phone) or IPA_BY_PHONE.get(phone.rstrip("012"), phone)
        for phone in phone_list
    ]
    cluster_start = 0
    for index, phone in enumerate(phone_list):
        if mark := _STRESS_MARKS.get(phone[-1]):
            start = cluster_start
            while start and not _is_onset(tuple(phone_list[start:index])):
                start += 1
            symbols[start] = mark + symbols[start]
        if starts_with_vowel(phone):
            cluster_start = index + 1
    return "".join(symbols)


def _is_onset(consonants: tuple[str, ...]) -> bool:
    return consonants in _ONSETS or (len(consonants) < 2 and consonants != ("NG",))
