"""Loads a bundle of either kind: an agreement model or a scorer."""

from os import PathLike

from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest
from agree_decode.runtime.bundle.directory import Bundle, open_bundle
from agree_decode.runtime.bundle.scorer_manifest import ScorerManifest
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.scorer.model import Scorer


def load_model_or_scorer(
    model: str | PathLike[str], device_options: DeviceOptions
) -> Model | Scorer:
    """Open the bundle `model`, and return the class that its manifest's `kind` selects."""
    bundle = open_bundle(model, AgreementManifest, ScorerManifest)
    if isinstance(bundle.manifest, ScorerManifest):
        return Scorer(Bundle(bundle.directory, bundle.manifest), device_options)
    assert isinstance(bundle.manifest, AgreementManifest)
    return Model(Bundle(bundle.directory, bundle.manifest), device_options)
