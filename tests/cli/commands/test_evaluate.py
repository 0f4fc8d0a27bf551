import json

import pytest
from support.synthetic_data import write_tsv


@pytest.fixture
def reference_path(tmp_path):
    references = [("READ", "R IY D"), ("CAT", "K AE T"), ("READ", "R EH D"), ("A", "AH")]
    return write_tsv(tmp_path / "test.tsv", references)


def test_evaluate_pairs_tsv_by_source(run_cli, reference_path):
    hypotheses = "cat\tK AE D\t-1\ncat\tK AE T\t-2\nread\tR EH D\t-1\n"
    process = run_cli(
        "evaluate", "--reference", reference_path, "--format", "json", stdin=hypotheses
    )
    report = json.loads(process.stdout)
    assert report.pop("signatures") == {"wer": "stress:keep", "per": "stress:keep"}
    assert report == pytest.approx({"wer": 200 / 3, "per": 200 / 7})
    assert "lacks 1 of 3" in process.stderr


@pytest.mark.parametrize(
    "hypotheses",
    ["R IY D\nK AE T\nEY\n", "R IY D\nK AE T\nR IY D\nEY\n"],
    ids=["line_per_source", "line_per_reference"],
)
def test_evaluate_pairs_plain_text_by_line(run_cli, reference_path, hypotheses):
    process = run_cli("evaluate", "--reference", reference_path, stdin=hypotheses)
    assert process.stdout.split()[1] == "33.33"


def test_evaluate_reads_news_xml_from_decode(run_cli, tmp_path):
    (tmp_path / "test.xml").write_text(
        '<TransliterationCorpus><Name ID="1"><SourceName>cat</SourceName>'
        '<TargetName ID="1">K AE T</TargetName></Name></TransliterationCorpus>'
    )
    run_cli("decode", "-i", "test.xml", "--format", "news", "-o", "output.xml", cwd=tmp_path)
    process = run_cli("evaluate", "--reference=test.xml", "--hypothesis=output.xml", cwd=tmp_path)
    assert process.stdout.split()[:4] == ["acc", "100.00", "fscore", "100.00"]
