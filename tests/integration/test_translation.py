"""Sentence models from training to decoding: subwords, unknown words and length limits."""

import json
from dataclasses import replace

import pytest
from support.synthetic_data import TINY_SETTINGS, UNTRAINED_SETTINGS, make_sentence_pairs

from agree_decode.export.bundle import export
from agree_decode.runtime import load
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.text.vocabulary import EOS_ID
from agree_decode.train.agreement.run import train
from agree_decode.train.loop.checkpoint import Checkpoint

WORD_MODEL_OVERRIDES = {"source_unit": "words", "source_case": "keep", "search": "union"}


@pytest.fixture(scope="module")
def rare_word_run(tmp_path_factory):
    """A word-level run whose every training pair has one name that is below `min_count`."""
    run_directory, pairs = tmp_path_factory.mktemp("rare_words"), []
    for index, pair in enumerate(make_sentence_pairs(2000, 12)):
        source, target = pair.source.split(), pair.target.split()
        position = index % len(source)
        source.insert(position, f"N{index}")
        target.insert(position, f"N{index}")
        pairs.append(Pair(" ".join(source), " ".join(target)))
    settings = replace(TINY_SETTINGS, min_count=2, min_updates=300, **WORD_MODEL_OVERRIDES)
    train(run_directory, settings, pairs, device="cpu")
    export([run_directory], run_directory / "bundle")
    return run_directory


@pytest.mark.slow
def test_decode_replaces_unknown_token_with_attended_word(rare_word_run):
    results = load(rare_word_run).decode(["s1 Zoë s2 s3", "<unk> s4 s5"])
    assert [result.text for result in results] == ["t1 Zoë t2 t3", "<unk> t4 t5"]
    assert results[0].unknown == ("Zoë",)


@pytest.mark.slow
def test_moses_format_includes_both_scores_and_alignment(rare_word_run, run_cli):
    arguments = ["--model", rare_word_run, "--format=moses", "--n-best=2", "--alignments"]
    lines = run_cli("decode", *arguments, stdin="\ns1 Zoë s2\n").stdout.splitlines()
    sentence_id, text, features, total, alignment = lines[0].split(" ||| ")
    assert (len(lines), sentence_id, text) == (2, "1", "t1 Zoë t2")
    assert "1-1" in alignment.split()
    assert sum(map(float, features.split()[1::2])) == pytest.approx(float(total), abs=1e-5)


@pytest.mark.slow
def test_mt_preset_trains_on_raw_text_and_detokenizes_output(run_cli, tmp_path):
    pairs = make_sentence_pairs(1500, 8)
    (tmp_path / "de").write_text("".join(f"{pair.source}.\n" for pair in pairs))
    (tmp_path / "en").write_text("".join(f"{pair.target}.\n" for pair in pairs))
    sizes = [f"--set={name}_size=32" for name in ("embedding", "encoder", "decoder", "readout")]
    schedule = ["--set=min_updates=300", "--set=epochs=1", "--set=dropout=0", "--batch-size=32"]
    files = ["--source=de", "--target=en", "--output=run"]
    training = run_cli("train", "--preset=mt", *files, *sizes, *schedule, cwd=tmp_path)
    assert "defaults chosen on dev" in training.stderr
    decoding = run_cli("decode", "-m", tmp_path / "run", "--format=jsonl", stdin="s1  s7 s3.\n猫\n")
    in_vocabulary, out_of_vocabulary = (
        json.loads(line)["hypotheses"][0] for line in decoding.stdout.splitlines()
    )
    assert in_vocabulary["text"] == "t1 t7 t3."
    assert out_of_vocabulary["text"]


def test_decode_truncates_at_source_dependent_max_length(tmp_path):
    settings = replace(UNTRAINED_SETTINGS, **WORD_MODEL_OVERRIDES)
    train(tmp_path, settings, make_sentence_pairs(200, 40), device="cpu")
    export([tmp_path], tmp_path / "bundle")
    sources = ["s1 s2", "s1 " * 10]
    results = load(tmp_path).decode(sources, search="l2r", length_penalty=5, n_best=12)
    for result, max_length in zip(results, (8, 20), strict=True):
        assert max(hypothesis.length for hypothesis in result.hypotheses) == max_length
        for hypothesis in result.hypotheses:
            assert hypothesis.truncated == (hypothesis.length == max_length)


@pytest.mark.parametrize("n_best", [1, 3])
def test_decode_returns_distinct_nonempty_texts_with_ambiguous_subwords(tmp_path, n_best):
    settings = replace(UNTRAINED_SETTINGS, target_unit="subwords", target_vocabulary=20)
    run = train(tmp_path, settings, make_sentence_pairs(200, 4), device="cpu")
    word_start_id = run.task.target.vocabulary.token_to_id["▁"]
    for member in run.members:
        checkpoint = Checkpoint.load(run.get_checkpoint_path(member))
        checkpoint.best["output.bias"][[EOS_ID, word_start_id]] += 3
        checkpoint.save(run.get_checkpoint_path(member))
    export([tmp_path], tmp_path / "bundle")
    for search in ("exact", "union", "l2r"):
        (result,) = load(tmp_path).decode(["s1"], search=search, n_best=n_best)
        assert len({hypothesis.text for hypothesis in result.hypotheses} - {""}) == n_best
