import gzip
import json

import pytest
from support.synthetic_data import make_segments, make_sentence_pairs


@pytest.fixture
def data_directory(tmp_path):
    """Write `source`, `reference` and `list.gz`, in which every second-best is the reference.

    Sentences 1 and 39 have no hypotheses.
    """
    pairs = make_sentence_pairs(40, 11, seed=5)
    lines = []
    for sentence_id, (_, target) in enumerate(pairs):
        if sentence_id not in (1, 39):
            incorrect_text = " ".join("t11" for _ in target.split())
            lines += [
                f"{sentence_id} ||| {text} . ||| w= 1 ||| {-rank}\n"
                for rank, text in enumerate((incorrect_text, target))
            ]
    (tmp_path / "list.gz").write_bytes(gzip.compress("".join(lines).encode()))
    (tmp_path / "source").write_text("".join(f"{source} .\n" for source, _ in pairs))
    (tmp_path / "reference").write_text("".join(f"{target} .\n" for _, target in pairs))
    return tmp_path


@pytest.mark.slow
def test_rescore_tune_rerank_selects_references(run_cli, train_tiny_scorer, data_directory):
    model_options = [
        "--model",
        train_tiny_scorer(context="bow"),
        "--model",
        f"LM={train_tiny_scorer(context='none')}",
        "--source=source",
    ]
    rescored_text = run_cli("rescore", *model_options, "--input=list.gz", cwd=data_directory).stdout
    assert rescored_text.split("|||")[2].split()[::2] == ["w=", "BOW=", "LM="]
    process = run_cli(
        "tune", "--reference=reference", "--output=weights", stdin=rescored_text, cwd=data_directory
    )
    assert "beyond noise" in process.stderr

    argv = ["rerank", "--weights=weights"]
    process = run_cli(
        *argv, *model_options, "--input=list.gz", "--reference=reference", cwd=data_directory
    )
    expected = (data_directory / "reference").read_text().splitlines()
    expected[1] = expected[39] = ""
    assert process.stdout.splitlines() == expected
    assert "oracle" in process.stderr
    process = run_cli(*argv, "--format=nbest", stdin=rescored_text, cwd=data_directory)
    best_lines = process.stdout.splitlines()[::2]
    assert [line.split(" ||| ")[1] for line in best_lines] == list(filter(None, expected))


def test_rescore_adds_feature_per_direction_of_agreement_model(run_cli, g2p, tmp_path):
    (tmp_path / "words").write_text("cat\n")
    argv = ["rescore", "--model=g2p-en-fast", "--source", tmp_path / "words"]
    process = run_cli(*argv, stdin="0 ||| K AA T ||| x=1 ||| 0\n")
    features = [token.split("=") for token in process.stdout.split("|||")[2].split()]
    (pair_score,) = g2p.score([("cat", "K AA T")])
    expected = {"x": 1, "Agreement_l2r": pair_score.l2r, "Agreement_r2l": pair_score.r2l}
    assert {name: float(value) for name, value in features} == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("invocation", "second_line", "expected_message"),
    [
        ("rescore", "1 ||| t1 ||| w= 1 ||| 0", "<stdin>:2: sentence id 1 comes after 2"),
        ("rescore", "40 ||| t1 ||| w= 1 ||| 0", "<stdin>:2: sentence id 40 is beyond"),
        ("rescore", "3 ||| t1 ||| w= 1 ||| 0 ||| 0-1", "<stdin>:2: the link 0-1 is out of range"),
        ("rescore", "3 ||| t1 ||| LessOne= 1 ||| 0", "<stdin>:2: the list has a feature LessOne"),
        ("rescore", "t1 t2", "<stdin>:2: expected an n-best line"),
        ("tune", "3 ||| t1 ||| w= high ||| 0", "<stdin>:2: unreadable features"),
        ("tune", "40 ||| t1 ||| w= 1 ||| 0", "<stdin>:2: sentence id 40 is beyond"),
        ("rerank", "", "weights:2: absent has a weight, but"),
        ("rerank with a model", "", "no weight is given for LessOne"),
    ],
)
def test_nbest_commands_report_error_location_and_write_nothing(
    run_cli, train_tiny_scorer, data_directory, invocation, second_line, expected_message
):
    (data_directory / "weights").write_text("total= 1\nabsent= 2\n")
    model_options = ["--model", train_tiny_scorer(context="less-one"), "--source=source"]
    argv = {
        "rescore": ["rescore", *model_options, "--output=out"],
        "tune": ["tune", "--reference=reference", "--output=out"],
        "rerank": ["rerank", "--weights=weights"],
        "rerank with a model": ["rerank", "--weights=weights", *model_options],
    }[invocation]
    process = run_cli(
        *argv, stdin=f"2 ||| t1 ||| w= 1 ||| 0\n{second_line}\n", status=1, cwd=data_directory
    )
    assert expected_message in process.stderr
    assert not process.stdout
    assert not (data_directory / "out").exists()


@pytest.mark.slow
def test_align_train_scorer_generate_accept_unaligned_corpus(run_cli, tmp_path):
    segments = make_segments(300)
    source_lines = [" ".join(segment.source) + "\n" for segment in segments]
    target_lines = [" ".join(segment.target) + "\n" for segment in segments]
    (tmp_path / "source").write_text("".join(source_lines) + "\n")
    (tmp_path / "target").write_text("".join(target_lines) + "t1\n")
    corpus_options = ["--source=source", "--target=target"]
    *lines, empty_source_line = run_cli("align", *corpus_options, cwd=tmp_path).stdout.splitlines()
    expected_lines = [" ".join(f"{i}-{j}" for i, j in segment.links) for segment in segments]
    assert empty_source_line == ""
    assert sum(line == expected for line, expected in zip(lines, expected_lines, strict=True)) > 280

    options = ["--set=min_updates=5", "--set=epochs=1", "--context=less-one", "--output=run"]
    run_cli("train-scorer", *corpus_options, *options, cwd=tmp_path)
    info = json.loads(run_cli("info", "--model=run", "--format=json", cwd=tmp_path).stdout)
    assert (info["kind"], info["context"]) == ("scorer", "less-one")
    process = run_cli(
        "generate", "--model=run", "--source=-", "--count=3", stdin="s1 .\n", cwd=tmp_path
    )
    assert len(process.stdout.splitlines()) == 3
