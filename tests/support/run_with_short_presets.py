"""The `agree-decode` program, with presets that train in a moment."""

from dataclasses import replace

from agree_decode import PRESETS, SCORER_PRESETS
from agree_decode.cli.main import main


def shorten_preset(preset):
    overrides = {"epochs": 1, "min_updates": 0}
    if hasattr(preset, "tune_on"):
        # `select_by="errors"` would reject the untrained model as unusable.
        overrides |= {"tune_on": "none", "select_by": "loss"}
    return replace(preset, **overrides)


if __name__ == "__main__":
    for presets in (PRESETS, SCORER_PRESETS):
        presets.update({name: shorten_preset(preset) for name, preset in presets.items()})
    main()
