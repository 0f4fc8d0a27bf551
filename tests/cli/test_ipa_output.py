import pytest
from click.testing import CliRunner

from agree_decode.cli.main import cli


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-m g2p-en-fast", "əbaʊt\n"),
        ("-m g2p-en-stress", "əˈbaʊt\n"),
        ("-m g2p-en-stress --format mfa", "about\tə b ˈaʊ t\n"),
    ],
)
def test_decode_converts_arpabet_to_ipa(arguments, expected):
    result = CliRunner().invoke(cli, f"decode --alphabet ipa {arguments}", input="about\n")
    assert result.stdout == expected
