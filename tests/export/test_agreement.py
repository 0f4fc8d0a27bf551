import json

import pytest
from support.synthetic_data import UNTRAINED_SETTINGS, make_lexicon

from agree_decode import export, load


@pytest.mark.parametrize("is_legacy_run", [False, True])
def test_export_keeps_spellings_and_accepts_held_out_phone(
    train_agreement_model, tmp_path, is_legacy_run
):
    phones = ["a\u0303", "\u00e7"]
    pairs = [(word, " ".join(phones)) for word, _ in make_lexicon(30)]
    dev_pairs = [pairs[0], ("bat", "o\u0303")]
    run_directory, lexicon_path = tmp_path / "run", tmp_path / "lexicon.tsv"
    train_agreement_model(run_directory, UNTRAINED_SETTINGS, pairs, dev_pairs, device="cpu")
    if is_legacy_run:
        record = json.loads((run_directory / "run.json").read_bytes())
        del record["task"]["target"]["spellings"]
        (run_directory / "run.json").write_text(json.dumps(record))
    export([run_directory], tmp_path / "bundle")
    lexicon_path.write_text("zzz\to\u0303\n", "utf-8")

    decoded, looked_up = load(tmp_path / "bundle").decode(
        [pairs[0][0], "zzz"], lexicon=lexicon_path, n_best=20, search="union"
    )
    actual_phones = {
        phone for hypothesis in decoded.hypotheses for phone in hypothesis.text.split()
    }
    assert actual_phones == set(phones)
    assert looked_up.text == "o\u0303"
