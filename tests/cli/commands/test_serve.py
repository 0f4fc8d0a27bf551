"""The real server, on a loopback port that the operating system assigns."""

import http.client
import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import agree_decode

STORED_BUNDLE = Path(__file__).parents[2] / "stored/v3/analogies/bundle"
WORDS = [onset + rhyme for onset in ("bl", "zr", "kw", "sn") for rhyme in ("orf", "imble", "ulg")]


@contextmanager
def start_server(*arguments):
    argv = [sys.executable, "-m", "agree_decode", "serve", "--port=0", "--device=cpu", *arguments]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in process.stderr)
            yield process, int(next(filter(None, matches))[1])
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


def send_request(port, path, body=None):
    """Return the status and the parsed response. A `body` of bytes is sent unchanged."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        method = "GET" if body is None else "POST"
        connection.request(method, path, data, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    is_json = response.headers["Content-Type"] == "application/json"
    return response.status, json.loads(text) if is_json else text


def get_results(port, path, **body):
    status, response = send_request(port, path, body)
    assert status == 200, response
    return response["results"]


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    directory = tmp_path_factory.mktemp("serve")
    (directory / "weights").write_text("lm= 1\nWords= 2\n")
    (directory / "names.dict").write_text("Nguyen W IH1 N\n")
    with start_server(
        "--model=g2p-en-fast",
        f"--model=custom={STORED_BUNDLE}",
        f"--weights={directory / 'weights'}",
        "--feature=Words=words",
        f"--lexicon={directory / 'names.dict'}",
        "--max-request-bytes=2000",
        "--max-inputs=20",
    ) as (_, port):
        yield port


def test_serve_decode_matches_library_under_concurrency(port, g2p):
    def decode_word(index):
        (result,) = get_results(port, "/decode", sources=[WORDS[index]], n_best=1 + index % 2)
        return [hypothesis["text"] for hypothesis in result["hypotheses"]]

    with ThreadPoolExecutor(len(WORDS)) as executor:
        actual = list(executor.map(decode_word, range(len(WORDS))))
    results = [g2p.decode([word], n_best=1 + index % 2)[0] for index, word in enumerate(WORDS)]
    assert actual == [[hypothesis.text for hypothesis in x.hypotheses] for x in results]


def test_serve_decode_selects_model_by_name(port):
    (result,) = get_results(port, "/decode", sources=["tabat"], model="custom")
    (expected,) = agree_decode.load(STORED_BUNDLE).decode(["tabat"])
    assert result["hypotheses"][0]["score"] == pytest.approx(expected.hypotheses[0].score, abs=1e-5)


def test_serve_decode_reports_invalid_source_in_its_result(port):
    valid, invalid = get_results(port, "/decode", sources=["cat", "R2D2"])
    assert valid["hypotheses"][0]["text"] == "K AE T"
    assert "'2'" in invalid["error"]


def test_serve_score_matches_library(port, g2p):
    (result,) = get_results(port, "/score", pairs=[{"source": "cat", "text": "K AA T"}])
    assert result["score"] == pytest.approx(g2p.score([("cat", "K AA T")])[0].score, abs=1e-5)


def test_serve_pronounce_uses_lexicon_and_alphabet(port):
    readable, unreadable = get_results(port, "/pronounce", texts=["Nguyen", "Да"], alphabet="ipa")
    assert readable["phones"] == "ˈwɪn"
    assert "Да" in unreadable["error"]


def test_serve_rerank_adds_features_and_applies_weights(port):
    candidates = [{"text": "a", "features": {"lm": -1}}, {"text": "a b", "features": {"lm": -2}}]
    (result,) = get_results(port, "/rerank", lists=[{"candidates": candidates}])
    assert result["text"] == "a b"  # -2 + 2 * 2 against -1 + 2 * 1


@pytest.mark.parametrize(
    ("path", "body", "expected_status", "message"),
    [
        ("/decode", {"sources": ["a" * 3000]}, 413, "Too Large"),
        ("/decode", {"sources": ["a"] * 21}, 422, "--max-inputs"),
        ("/decode", {"sources": ["a"], "n_best": 101}, 422, "--max-beam-size"),
        ("/decode", {"sources": ["a"], "beam_size": 0}, 422, "beam_size"),
        ("/decode", {"sources": ["a"], "max_frontier": 9999}, 422, "max_frontier"),
        ("/decode", {"sources": ["a"], "model": str(STORED_BUNDLE)}, 422, "must be one of"),
        ("/decode", {"sources": "cat"}, 422, "sources"),
        ("/decode", b'{"sources": ["\\ud800"]}', 422, "sources.0"),
        ("/decode", b'{"sources": ["a"], "\\ud800": 1}', 422, "body"),
        ("/decode", b'{"sources": ["a"], "prune": NaN}', 422, "prune"),
        ("/decode", b'{"sources": [', 422, "JSON"),
        ("/score", {"pairs": [{"source": "a"}]}, 422, "text"),
        ("/rerank", {"lists": [{"candidates": [{"text": "a", "alignment": "x"}]}]}, 422, "link"),
        ("/missing", None, 404, "Not Found"),
    ],
)
def test_serve_rejects_invalid_request_and_stays_up(port, path, body, expected_status, message):
    status, response = send_request(port, path, body)
    assert status == expected_status
    assert message in str(response)
    assert send_request(port, "/health")[1]["models"][:3] == ["g2p-en-fast", "custom", "g2p-en"]


def test_serve_exposes_metrics_and_openapi(port):
    def count_scored_pairs():
        pattern = r'agree_decode_batch_items_sum\{endpoint="/score"\} (.*)'
        return float(re.search(pattern, send_request(port, "/metrics")[1])[1])

    initial_count = count_scored_pairs()
    get_results(port, "/score", pairs=[{"source": "a", "text": "EY"}] * 3)
    assert count_scored_pairs() == initial_count + 3
    paths = send_request(port, "/openapi.json")[1]["paths"]
    assert set(paths) == {"/decode", "/score", "/pronounce", "/rerank", "/health", "/metrics"}


@pytest.mark.slow
def test_serve_finishes_open_request_on_sigterm():
    body = json.dumps({"sources": ["cat"]}).encode()
    with (
        start_server() as (process, port),
        closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection,
    ):
        connection.putrequest("POST", "/decode")
        connection.putheader("Content-Type", "application/json")
        connection.putheader("Content-Length", len(body))
        connection.endheaders(body[:5])
        assert "--weights" in send_request(port, "/rerank", {"lists": []})[1]["error"]
        process.send_signal(signal.SIGTERM)
        next(line for line in process.stderr if "Waiting for connections" in line)
        connection.send(body[5:])
        (result,) = json.load(connection.getresponse())["results"]
        assert result["hypotheses"][0]["text"] == "K AE T"
        assert process.wait(60) == 0
