import json
import subprocess
import sys


def test_pronounce_streams_jsonl_and_reports_unread_line():
    argv = [
        sys.executable,
        "-m",
        "agree_decode.cli",
        "pronounce",
        "--alphabet=ipa",
        "--format=jsonl",
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, encoding="utf-8", **pipes) as process:
        records = []
        for text in ("Hi, 2 cats! Go.", "", "hi 猫"):
            print(text, file=process.stdin, flush=True)
            records.append(json.loads(process.stdout.readline()))
        process.stdin.close()
        assert "<stdin>:3: can't read '猫'" in process.stderr.read()
    assert process.returncode == 1
    assert [record["phones"] for record in records] == ["ˈhaɪ, ˈtu ˈkæts! ˈɡoʊ.", "", ""]
    assert records[0]["normalized"] == "Hi, two cats! Go."
    assert [(item["start"], item["end"]) for item in records[0]["sentences"]] == [(0, 11), (12, 15)]
    assert (records[2]["error"], records[2]["unread"]) == ("can't read '猫'", ["猫"])


def test_pronounce_skips_unread_text_on_request(run_cli):
    process = run_cli("pronounce", "--format=words", "--skip-unread", stdin="**5** 猫 µg\n$2\n")
    assert process.stdout == "five micrograms\ntwo dollars\n"
    assert process.stderr == "Warning: <stdin>:1: can't read '猫'\n"


def test_pronounce_keeps_output_file_if_every_line_is_rejected(run_cli, tmp_path):
    output_path = tmp_path / "keep.txt"
    output_path.write_text("K AE1 T\n")
    run_cli("pronounce", "--output", output_path, stdin="Привет, мир!\n", status=1)
    assert output_path.read_text() == "K AE1 T\n"


def test_pronounce_answers_json_requests_by_id(run_cli):
    requests = [{"id": "a", "text": "# Go\n2 cats"}, {"id": 2, "text": "猫"}, {"id": 3}]
    stdin = "\n".join(map(json.dumps, requests))
    process = run_cli("pronounce", "--json-lines", stdin=stdin, status=1)
    responses = [json.loads(line) for line in process.stdout.splitlines()]
    assert [(item["id"], "error" in item) for item in responses] == [
        ("a", False),
        (2, True),
        (3, True),
    ]
    assert [sentence["normalized"] for sentence in responses[0]["sentences"]] == ["Go", "two cats"]


def test_pronounce_output_is_independent_of_worker_count(run_cli, tmp_path):
    input_path = tmp_path / "input.txt"
    lines = [f"The blorf read {index} records." for index in range(1500)]
    lines[1200] = "猫"
    input_path.write_text("\n".join(lines), "utf-8")
    single, parallel = (
        run_cli("pronounce", "--input", input_path, "--threads", count, status=1)
        for count in (1, 2)
    )
    assert (parallel.stdout, parallel.stderr) == (single.stdout, single.stderr)
    assert "input.txt:1201: can't read" in parallel.stderr
    assert len(set(parallel.stdout.splitlines())) == len(lines)
