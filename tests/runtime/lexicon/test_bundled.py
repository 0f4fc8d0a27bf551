import pytest
from support.synthetic_data import make_lexicon

from agree_decode import export, load
from agree_decode.runtime.datatypes.lexicon_entry import LexiconEntry
from agree_decode.runtime.lexicon.bundled import BundledLexicon, serialize_lexicon


@pytest.mark.slow
def test_bundled_lexicon_is_independent_of_its_source_file(tiny_run, tmp_path):
    lexicon_path = tmp_path / "lexicon"
    lexicon_path.write_text("Tax 0.2 B\ntax 0.9 T\ntax 0.3 K\n")
    export([tiny_run], tmp_path / "bundle", lexicon=lexicon_path)
    lexicon_path.unlink()
    model = load(tmp_path / "bundle")
    assert [hypothesis.text for hypothesis in model.decode(["tax"])[0].hypotheses] == ["T", "K"]
    assert model.decode(["Tax"])[0].text == "B"
    assert model.decode(["tax"], no_lexicon=True)[0].text == "T AH K S"


def test_bundled_lexicon_lookup_matches_dict(tmp_path):
    entries_by_key = {word: [LexiconEntry(word, phones)] for word, phones in make_lexicon(900)}
    entries_by_key["b"] *= 401  # spans several index blocks
    for word in ("a b", "é", "猫", "a'"):
        entries_by_key[word] = [LexiconEntry(word.upper(), "X", 0.5)]
    path = tmp_path / "lexicon.tsv"
    path.write_bytes(serialize_lexicon(entries_by_key))
    lexicon = BundledLexicon(path)
    random_words = [word for word, _ in make_lexicon(300, seed=1)]
    for word in [*entries_by_key, *random_words, "", "!", "龘"]:
        assert lexicon.get(word) == entries_by_key.get(word)
