from hypothesis import given
from hypothesis import strategies as st
from support.text_files import write_text_file

from agree_decode.runtime.formats.corpus import iter_segments
from agree_decode.runtime.formats.pharaoh import format_links

LINKS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=5)


@given(st.lists(LINKS, max_size=4))
def test_links_round_trip(tmp_path_factory, alignments):
    content = "".join(f"{format_links(links)}\n" for links in alignments)
    file = write_text_file(tmp_path_factory.getbasetemp(), content)
    sentence = " ".join("a" * 31)
    text_file = write_text_file(
        tmp_path_factory.getbasetemp(), f"{sentence}\n" * len(alignments), "text"
    )
    assert [segment.links for segment in iter_segments(text_file, text_file, file)] == alignments
