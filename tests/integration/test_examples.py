import contextlib
import os
import runpy
import socket
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.synthetic_data import make_lexicon

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def run_example(script, *arguments, **environment):
    argv = [sys.executable, EXAMPLES_DIRECTORY / script, *arguments]
    process = subprocess.run(argv, capture_output=True, env=os.environ | environment, timeout=300)
    assert process.returncode == 0, process.stderr.decode()[-3000:]
    return process.stdout.decode()


def test_graph_example_matches_greedy_decode(g2p):
    words = ["Tomato", "a", "internationalization", "abbotts"]
    results = g2p.decode(words, search="l2r", beam_size=1, no_lexicon=True)
    actual = run_example("run_the_graphs.py", g2p.bundle.directory, *words).splitlines()
    assert actual == [result.text for result in results]


@pytest.fixture
def local_ray_environment():
    """Variables for a private cluster. Its proxy is a second guard, should the example's fail."""
    # Ray's Unix socket paths must be short, which rules out `tmp_path`.
    with socket.socket() as refusing_socket, tempfile.TemporaryDirectory() as ray_directory:
        refusing_socket.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing_socket.getsockname()[1]}"
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1,localhost"}
        yield {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "RAY_ADDRESS": "local",
            "RAY_TMPDIR": ray_directory,
        }


def test_connect_to_ray_blocks_http_before_starting_cluster(monkeypatch):
    """Ray is a mock, and the only connection goes to the example's own loopback port."""
    monkeypatch.setattr(os, "environ", {"no_proxy": "*", "NO_PROXY": "*"})

    def check_environment(**options):
        assert not urllib.request.proxy_bypass_environment("metadata.invalid")
        proxy = urllib.parse.urlsplit(urllib.request.getproxies_environment()["http"])
        assert proxy.hostname == "127.0.0.1"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((proxy.hostname, proxy.port))
        assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
        return contextlib.nullcontext()

    ray = Mock(init=Mock(side_effect=check_environment))
    monkeypatch.setitem(sys.modules, "ray", ray)
    with runpy.run_path(EXAMPLES_DIRECTORY / "ray_cluster.py")["connect_to_ray"]():
        ray.init.assert_called_once()


@pytest.mark.slow
def test_ray_example_matches_decode_command(run_cli, tmp_path, local_ray_environment):
    input_path = tmp_path / "words"
    words = ["piñata", "", "cat\u2028", *(pair.source for pair in make_lexicon(300))]
    input_path.write_text("\n".join(words), "utf-8")
    options = ["--model=g2p-en-fast", "--batch-size=50"]
    workers_option = f"--workers={min(2, os.cpu_count())}"
    actual = run_example(
        "decode_with_ray.py", input_path, *options, workers_option, **local_ray_environment
    )
    assert actual == run_cli("decode", "--input", input_path, *options).stdout


@pytest.mark.slow
def test_ray_rescoring_example_matches_rescore_command(run_cli, tmp_path, local_ray_environment):
    model_option = f"--model={EXAMPLES_DIRECTORY.parent / 'tests/stored/v2/less-one'}"
    list_paths, source_paths = [tmp_path / "a", tmp_path / "b"], [tmp_path / "s", tmp_path / "t"]
    for index, (list_path, source_path) in enumerate(zip(list_paths, source_paths, strict=True)):
        list_path.write_text(f"0 ||| t{index} . ||| -1\n0 ||| t2 ||| -2\n1 ||| t3 ||| -3\n")
        source_path.write_text(f"s{index} .\ns3\n")
    arguments = [model_option, "--lists", *list_paths, "--sources", *source_paths]
    output_option = f"--output-directory={tmp_path / 'output'}"
    run_example("rescore_with_ray.py", *arguments, output_option, **local_ray_environment)
    for list_path, source_path in zip(list_paths, source_paths, strict=True):
        expected = run_cli("rescore", model_option, "-i", list_path, "--source", source_path).stdout
        assert (tmp_path / "output" / list_path.name).read_text() == expected
