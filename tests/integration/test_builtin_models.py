import zlib

import pytest
from rapidfuzz.distance import Levenshtein

from agree_decode import load
from agree_decode.runtime.bundle.directory import list_builtin_lexicons, list_builtin_models

AMERICAN_MODELS = ["g2p-en", "g2p-en-fast", "g2p-en-stress"]
MFA_MODELS = ["g2p-de", "g2p-es", "g2p-fr"]
# The phone count of each word's dictionary pronunciation, or of a careful speaker's.
LONG_WORD_PHONE_COUNTS = {
    "magnetohydrodynamics": 20,
    "acetylcholinesterase": 18,
    "electroencephalography": 20,
    "antidisestablishmentarianism": 28,
    "supercalifragilisticexpialidocious": 32,
    "pneumonoultramicroscopicsilicovolcanoconiosis": 44,
}
# Compounds of 25 to 45 letters, as parts that the dictionary has.
GERMAN_COMPOUNDS = [
    "donau dampf schiff fahrt gesellschaft kapitän",
    "kraft fahrzeug haft pflicht versicherung",
    "grund wasser schutz gebiet verordnung",
    "rind fleisch export kontroll behörde",
    "fussball welt meister titel verteidiger",
    "haupt bahnhof park platz wächter",
]


@pytest.mark.parametrize("name", AMERICAN_MODELS)
def test_builtin_model_output_length_matches_reference_for_long_words(name):
    for result in load(name).decode(LONG_WORD_PHONE_COUNTS, no_lexicon=True):
        assert 0.85 <= result.hypotheses[0].length / LONG_WORD_PHONE_COUNTS[result.source] <= 1.15


def test_builtin_lexicon_takes_precedence_and_matches_model_stress():
    expected = {
        "of": "AH V",
        "Have": "HH AE V",
        "SAID": "S EH D",
        "t\u2011shirt": "T IY SH ER T",
        "co-op": "K OW AA P",
        "don’t": "D OW N T",
    }
    assert [result.text for result in load().decode(list(expected))] == list(expected.values())
    assert load("g2p-en-stress").decode(["of"])[0].text == "AH1 V"
    assert not load().decode(["of"], no_lexicon=True)[0].from_lexicon


def test_german_model_pronounces_every_part_of_long_compounds():
    model = load("g2p-de")
    for compound in GERMAN_COMPOUNDS:
        parts = model.decode(compound.split())
        assert all(part.from_lexicon for part in parts)
        expected_phones = " ".join(part.text for part in parts).split()
        (result,) = model.decode([compound.replace(" ", "")], no_lexicon=True)
        assert Levenshtein.normalized_similarity(result.text.split(), expected_phones) >= 0.8


@pytest.mark.parametrize(
    ("name", "word", "expected"),
    [
        ("g2p-de", "Straße", "ʃ t ʁ aː s ə"),
        ("g2p-es", "Iraván", "i ɾ a β a\u0303 n"),
        ("g2p-fr", "Aurélie", "o ʁ e ʎ i"),
    ],
)
def test_mfa_model_returns_dictionary_entry_first(name, word, expected):
    (result,) = load(name).decode([word])
    assert (result.text, result.from_lexicon) == (expected, True)


@pytest.mark.parametrize("name", MFA_MODELS)
def test_mfa_model_output_has_only_code_points_of_dictionary_phones(name, run_cli):
    lexicon_text = load(name).bundle.get_path("lexicon").read_text("utf-8")
    entries = [line.split("\t") for line in lexicon_text.splitlines()]
    dictionary_phones = {phone for entry in entries for phone in entry[-1].split()}
    words = "".join(f"{entry[0]}\n" for entry in entries[::1000])
    argv = ["decode", "--model", name, "--no-lexicon", "--format=mfa", "--n-best=3"]
    lines = run_cli(*argv, stdin=words).stdout.splitlines()
    output_phones = {phone for line in lines for phone in line.split("\t")[1].split()}
    assert len(dictionary_phones) / 2 < len(output_phones)
    assert output_phones <= dictionary_phones


@pytest.mark.parametrize("name", AMERICAN_MODELS + MFA_MODELS)
def test_builtin_model_has_license_notice(name):
    notice = (load(name).bundle.directory / "NOTICE.txt").read_text()
    assert ("Carnegie Mellon University" in notice) == (name in AMERICAN_MODELS)
    assert ("CC BY 4.0" in notice) == (name in MFA_MODELS)


@pytest.mark.slow
def test_builtin_models_fit_wheel_size_limit_when_compressed():
    directories = [load(name).bundle.directory for name in list_builtin_models()]
    directories += [path.parent for path in list_builtin_lexicons().values()]
    paths = [path for directory in directories for path in directory.iterdir()]
    # The wheel's limit is 25 MB, of which the code and its other data get 1 MB.
    assert sum(len(zlib.compress(path.read_bytes())) for path in paths) <= 24_000_000
