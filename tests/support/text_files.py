"""Input files for the tests of the readers."""

from hypothesis import strategies as st

from agree_decode.runtime.formats.files import TextFile

# Short lines of any characters but those that the line reader removes or rejects.
LINES = st.text(st.characters(exclude_characters="\0\r\n\ufeff", codec="utf-8"), max_size=8)


def write_text_file(directory, content, name="input.txt", encoding="utf-8"):
    """Write `content` (bytes, or a string as UTF-8), and return a `TextFile` in `encoding`."""
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return TextFile(path, encoding)
