"""The PyTorch networks. `agree_decode.export.networks` builds the ONNX graphs of each."""

from agree_decode.runtime.agreement.analogies import Analogies
from agree_decode.train.networks.abrnn import AbRNN
from agree_decode.train.networks.afrnn import AfRNN
from agree_decode.train.networks.analogies import AnalogyEmbedding
from agree_decode.train.networks.base import Network
from agree_decode.train.networks.lstm import AttentionLSTM
from agree_decode.train.settings import Settings

__all__ = ["Network", "build_network"]

_NETWORK_TYPES: dict[str, type[Network]] = {"lstm": AttentionLSTM, "afrnn": AfRNN, "abrnn": AbRNN}


def build_network(
    settings: Settings,
    source_vocabulary_size: int,
    target_vocabulary_size: int,
    analogies: Analogies | None = None,
) -> Network:
    """Build a randomly initialized encoder-decoder of type `settings.network`."""
    network_type = _NETWORK_TYPES[settings.network]
    network = network_type(settings, source_vocabulary_size, target_vocabulary_size)
    if analogies is not None:
        network.analogy = AnalogyEmbedding(
            analogies, target_vocabulary_size, settings.embedding_size
        )
    return network
