"""The examples of the README and the docs run, and print the output that they show.

A page's `sh` and `console` blocks run in order, in one directory. In a `console` block, the lines
after a `$ ` command are its exact output. In a `python` block, so is the comment after a `print`.
"""

import gzip
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_with_short_presets
from support.synthetic_data import make_lexicon, make_segments, write_tsv

import agree_decode as ad

ROOT = Path(__file__).parents[2]
PAGES = {
    path.stem: path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}
# These install packages, download data, need a GPU or run until they are stopped.
SKIPPED_COMMAND = re.compile(
    r"(pip|make|git|curl|torchrun|tensorboard|python[\d.]*|mfa|agree-decode serve)\b"
    r"|.*(--device cuda|pretrained:|\bDATA\b)",
    re.DOTALL,
)


def find_code_blocks(page, language_pattern):
    return re.findall(rf"^```({language_pattern})\n(.*?)^```", PAGES[page], re.S | re.M)


def parse_shell_examples(page):
    """Return each command to run with its expected output, which is None in an `sh` block."""
    examples = []
    for language, block in find_code_blocks(page, "sh|console"):
        block = block.replace("\\\n", "")
        if language == "sh":
            examples += [(line, None) for line in block.splitlines() if line[:1] not in ("", "#")]
        else:
            examples += re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M)
    return [example for example in examples if not SKIPPED_COMMAND.match(example[0])]


PYTHON_EXAMPLES = {
    f"{page}-{index}": code
    for page in sorted(PAGES)
    for index, (_, code) in enumerate(find_code_blocks(page, "python"))
}


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A directory with the input files that the examples name, and short training presets."""
    lexicon = make_lexicon(200)
    for name in ("lexicon", "train", "medical"):
        write_tsv(tmp_path / f"{name}.tsv", lexicon[20:])
    for name in ("dev", "test"):
        write_tsv(tmp_path / f"{name}.tsv", lexicon[:20])
    (tmp_path / "names.dict").write_text("Nguyen W IH1 N\n")
    (tmp_path / "words.txt").write_text("tab\nbat\n")
    segments = make_segments(30)
    for split in ("train", "dev", "tune", "test"):
        for side, suffix in enumerate(("de", "en")):
            text = "".join(" ".join(segment[side]) + "\n" for segment in segments)
            (tmp_path / f"{split}.{suffix}").write_text(text)
        nbest_text = "".join(
            f"{index} ||| {' '.join(segment.target[start:])} ||| w= {start} ||| {start}\n"
            for index, segment in enumerate(segments)
            for start in (1, 0)
        )
        (tmp_path / f"{split}.nbest").write_text(nbest_text)
        (tmp_path / f"{split}.nbest.gz").write_bytes(gzip.compress(nbest_text.encode()))
    for system in ("new", "old"):
        shutil.copy(tmp_path / "test.en", tmp_path / f"{system}.en")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")

    for presets in (ad.PRESETS, ad.SCORER_PRESETS):
        for name, preset in presets.items():
            monkeypatch.setitem(presets, name, run_with_short_presets.shorten_preset(preset))
    program = tmp_path / "bin" / "agree-decode"
    program.parent.mkdir()
    argv = shlex.join([sys.executable, run_with_short_presets.__file__])
    program.write_text(f'#!/bin/sh\nexec {argv} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if parse_shell_examples(page)])
def test_shell_examples_run(working_directory, request, page):
    examples = parse_shell_examples(page)
    script = "\n".join(command for command, _ in examples)
    if re.search(r"\brun\b", script) and "--output run" not in script:
        shutil.copytree(request.getfixturevalue("tiny_run"), "run")
    for command, expected in examples:
        process = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command], input="", capture_output=True, text=True
        )
        assert process.returncode == 0, f"{command}\n{process.stderr}"
        assert expected in (None, process.stdout), command


@pytest.mark.slow
@pytest.mark.parametrize("name", PYTHON_EXAMPLES)
def test_python_example_prints_documented_output(working_directory, capfd, name):
    code = PYTHON_EXAMPLES[name]
    Path("example.py").write_text(code, "utf-8")
    if "__main__" in code:  # its worker processes import the file
        subprocess.run([sys.executable, "example.py"], check=True)
    else:
        runpy.run_path("example.py")
    output_lines = capfd.readouterr().out.splitlines()
    assert any(output_lines)
    # `print(...)  # output`, `)  # output` after a wrapped call, or a comment line below either.
    for expected in re.findall(r"^ *(?:print\(.*|)\)(?:  |\n *)# (.*)$", code, re.M):
        assert expected in output_lines


@pytest.mark.slow
def test_readme_examples_pass_strict_mypy(tmp_path):
    for name, code in PYTHON_EXAMPLES.items():
        if name.startswith("README"):
            (tmp_path / f"{name.replace('-', '_')}.py").write_text(code, "utf-8")
    (tmp_path / "invalid.py").write_text("import agree_decode\nagree_decode.train(5)\n")
    argv = [sys.executable, "-m", "mypy", "--strict", f"--cache-dir={ROOT / '.mypy_cache'}", "."]
    errors = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert [error.split(":")[0] for error in errors[:-1]] == ["invalid.py"], errors
    assert 'Argument 1 to "train"' in errors[0]


@pytest.mark.parametrize("page", sorted(PAGES))
def test_relative_links_resolve(page):
    directory = ROOT if (ROOT / f"{page}.md").exists() and page.isupper() else ROOT / "docs"
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = directory / (target or f"{page}.md")
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"


@pytest.mark.slow
def test_demo_certifies_and_reranks(working_directory):
    output = subprocess.check_output(["sh", "examples/demo.sh"], text=True)
    assert '"certified": true' in output
    assert "\n0 ||| IH L IY V AH N ||| " in output
    assert output.endswith("\nIH L EH V AH N\nEH N V IY D\n")
