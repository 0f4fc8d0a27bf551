import pytest

from agree_decode.runtime.errors import OptionError
from agree_decode.runtime.formats.layouts import Layout


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stress": "dorp"}, "stress must be one of keep, drop or None, not 'dorp'"),
        ({"header": "no"}, "header must be of type bool or None, not 'no'"),
    ],
)
def test_validate_fields_checks_union_types(fields, message):
    with pytest.raises(OptionError, match=message):
        Layout(**fields)
