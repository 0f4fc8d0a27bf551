import pytest

from agree_decode.cli.line_warnings import LineWarnings
from agree_decode.runtime.formats.files import TextFile


@pytest.mark.parametrize("warning_count", [0, 100, 101])
def test_line_warnings_logs_first_100_then_total(caplog, warning_count):
    warnings = LineWarnings(TextFile("words.txt"))
    for line_number in range(1, warning_count + 1):
        warnings.add(line_number, "message")
    warnings.close()
    expected = [f"words.txt:{index + 1}: message" for index in range(min(warning_count, 100))]
    if warning_count > 100:
        expected.append("101 warnings in total")
    assert [message.partition(",")[0] for message in caplog.messages] == expected
