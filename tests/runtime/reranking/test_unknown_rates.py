import logging

from agree_decode import Candidate, NBest, rescore


class LimitedModel:
    """Knows only ASCII tokens, and sources of at most 4 words."""

    def score_lists(self, lists):
        return ([len(nbest_list.source)] * len(nbest_list.candidates) for nbest_list in lists)

    def find_unknown_tokens(self, text, side):
        return [token for token in text.split() if not token.isascii()], len(text.split())

    def get_length_error(self, nbest_list):
        return "too long" if len(nbest_list.source.split()) > 4 else None


def test_rescore_reports_unknown_rates_and_skips_overlong_list(caplog):
    caplog.set_level(logging.INFO, "agree_decode")
    lists = [NBest(source, [Candidate("x")]) for source in ("a b c d e", "a é", "b")]
    rescored_lists = rescore(lists, {"M": LimitedModel()})
    assert [nbest.candidates[0].features["M"] for nbest in rescored_lists] == [[0], [3], [1]]
    assert "M is 0 in this list: too long" in caplog.text
    assert "M: 12.5% of the source tokens are unknown, such as 'é'" in caplog.text
    assert "target tokens" not in caplog.text
