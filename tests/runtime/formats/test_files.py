import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.text_files import LINES, write_text_file

from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats import files
from agree_decode.runtime.formats.corpus import iter_segments, read_pairs, read_parallel_pairs
from agree_decode.runtime.formats.feature_weights import read_weights
from agree_decode.runtime.formats.moses_nbest import read_lists
from agree_decode.runtime.formats.news import read_names

FRAGMENTS = [" ||| ", "0", "1", "-", "=", ":", " ", "\n", "x", "nan", "#", "<Name>", "²", "\t"]


@given(st.lists(LINES), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_text_file_splits_only_on_lf_across_chunks(tmp_path_factory, lines, line_ending, encoding):
    content = "".join(line + line_ending for line in lines).encode(encoding)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(files, "_BLOCK_BYTES", 3)
        assert list(write_text_file(tmp_path_factory.getbasetemp(), content).lines()) == lines


def test_text_file_reads_gzipped_utf16_without_final_newline(tmp_path):
    content = gzip.compress("é\tE\nb\tB".encode("utf-16"))
    file = write_text_file(tmp_path, content, "a.gz", encoding="utf-16")
    assert read_pairs(file) == [("é", "E"), ("b", "B")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", b"a\tA\nb b\n", "a.tsv:2: .* no tab"),
        ("a.tsv", b"a\tnoun\tA\n", "a.tsv:1: .* 3 columns"),
        ("a.tsv", b"a\tA\n\ncaf\xe9\tK\n", "a.tsv:3: .*--encoding"),
        ("a.tsv", "a\tA\n".encode("utf-16-le"), "a.tsv:1: .*UTF-16"),
        ("a.tsv", "a\tA\n".encode("utf-16"), "a.tsv:1: UTF-16"),
        pytest.param("a.gz", gzip.compress(b"\n" * 10**7), "over 200 times", id="gzip_bomb"),
        pytest.param(
            "a.xml",
            b"<TransliterationCorpus>%b</TransliterationCorpus>"
            % (b"<Name><SourceName/>" * 20_000 + b"</Name>" * 20_000),
            "no nested Name",
            id="nested_xml",
        ),
        ("a.tsv", b"a\tA\rb\tB\r", "a.tsv:1: .*CR line endings"),
        ("a.gz", gzip.compress(b"a\tA\n" * 99, mtime=0)[:-9], "a.gz: "),
        ("a.xml", b"<TransliterationCorpus>\n<Name>", "a.xml:2: "),
        ("a.xml", b'<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>', "entity declarations"),
    ],
)
def test_read_pairs_reports_location_and_reason_of_invalid_input(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_pairs(write_text_file(tmp_path, content, name))


def test_read_parallel_pairs_rejects_unequal_line_counts(tmp_path):
    source, target = write_text_file(tmp_path, "x\ny\n", "a"), write_text_file(tmp_path, "x\n", "b")
    with pytest.raises(InputError, match=r"a has 2 lines and .*b has 1"):
        read_parallel_pairs(source, target)


def test_read_parallel_pairs_ignores_excess_blank_lines(tmp_path):
    source = write_text_file(tmp_path, "x\n\n \n\n", "a")
    target = write_text_file(tmp_path, "X\nY\n", "b")
    assert read_parallel_pairs(source, target) == [("x", "X"), ("", "Y")]


@pytest.mark.parametrize(
    "read_file",
    [read_lists, read_weights, read_names, lambda file: iter_segments(file, file, file)],
)
@given(fragments=st.lists(st.sampled_from(FRAGMENTS), max_size=10))
def test_readers_parse_arbitrary_text_or_name_the_file(tmp_path_factory, read_file, fragments):
    file = write_text_file(tmp_path_factory.getbasetemp(), "".join(fragments))
    message = None
    try:
        list(read_file(file))
    except InputError as error:
        message = str(error)
    assert message is None or message.startswith(str(file))


def test_lines_rejects_cr_line_endings_with_final_lf(tmp_path):
    (tmp_path / "words").write_bytes(b"cat\rdog\r\n")
    with pytest.raises(InputError, match="CR line endings"):
        list(files.TextFile(tmp_path / "words").lines())
