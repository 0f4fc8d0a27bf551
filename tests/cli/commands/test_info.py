import json


def test_info_describes_default_model(run_cli):
    report = json.loads(run_cli("info", "--format", "json").stdout)
    assert [member["direction"] for member in report["members"]] == ["l2r", "r2l"]
    assert (report["target"]["symbols"], report["defaults"]["search"]) == (39, "exact")


def test_info_lists_builtin_models_with_language_size_and_error_rate(run_cli):
    report = json.loads(run_cli("info", "--model", "g2p-de", "--format", "json").stdout)
    assert list(report["builtin_models"]) == report["ready_models"]
    description = report["builtin_models"]["g2p-de"]
    # The directory also has the manifest, the notice and the description.
    assert 0 < description["bytes"] - report["bytes"] < 10_000
    rows = [line.split() for line in run_cli("info").stdout.splitlines()]
    size, wer = f"{description['bytes'] / 1e6:.1f}", f"{description['wer']:.1f}%"
    assert ["g2p-de", "German", "MFA", size, wer] in rows
    assert set(report["ready_models"]) <= {row[0] for row in rows if row}
