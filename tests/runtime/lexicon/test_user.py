import pytest

from agree_decode import Lexicon, load_lexicon
from agree_decode.runtime.errors import InputError


def test_lexicons_are_searched_in_order_and_match_typographic_variants(g2p, tmp_path):
    first_lexicon = Lexicon(
        [("cat", "A"), ("o’neil", "B"), ("x\u2011ray", "C"), ("zero\u200bwidth", "E")]
    )
    second_path = tmp_path / "second"
    second_path.write_text("cat D\ndog D\nBusse S\n")
    words = ["CAT", "dog", "O'Neil", "X-ray", "zerowidth", "said", "busse", "Buße"]
    results = g2p.decode(words, lexicon=[first_lexicon, second_path])
    assert [result.text for result in results[:-1]] == ["A", "D", "B", "C", "E", "S EH D", "S"]
    assert results[-1].text != "S"


@pytest.mark.parametrize(
    "line",
    [
        "tomato|T AH M EY T OW",
        "K AE T cat",
        "cat 0,5 K AE T",
        "cat = K AE T",
        "zog: Z UW G",
        "new york N UW Y AO R K",
        "cat k æ t",
    ],
)
def test_lexicon_rejects_invalid_phones_unless_any_phones_is_set(g2p, tmp_path, line):
    path = tmp_path / "lexicon"
    path.write_text(f"<unk> spn\ndog D AO G\ncow K AW\n{line}\n", "utf-8")
    with pytest.raises(InputError, match=r"lexicon:4: .*any_phones=True \(--any-phones\)"):
        g2p.decode(["dog"], lexicon=path)
    assert g2p.decode(["dog"], lexicon=load_lexicon(path, any_phones=True))[0].text


@pytest.mark.parametrize(
    ("line", "message"), [("zorb\t", "'zorb' has no pronunciation"), ("\tZ", "'Z' has no word")]
)
def test_load_lexicon_rejects_incomplete_entry(tmp_path, line, message):
    (tmp_path / "lexicon").write_text(f"dog\tD AO G\n\t\n{line}\n")
    with pytest.raises(InputError, match=f"lexicon:3: {message}"):
        load_lexicon(tmp_path / "lexicon")


def test_table_reports_malformed_line_before_stress_mismatch(g2p, tmp_path):
    path = tmp_path / "names.txt"
    path.write_text("zog: Z UW1 G\n")
    with pytest.raises(InputError, match=r"names\.txt:1: the word 'zog:' ends in a delimiter"):
        load_lexicon(path).table(g2p.bundle.manifest.task)
