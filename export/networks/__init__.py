"""Graph writers: for each network architecture, its encoder and decoder step in ONNX."""

from agree_decode.export.networks.abrnn import AbRNNWriter
from agree_decode.export.networks.afrnn import AfRNNWriter
from agree_decode.export.networks.base import AgreementWriter
from agree_decode.export.networks.lstm import AttentionLSTMWriter
from agree_decode.train.networks import Network

_WRITER_CLASSES: dict[str, type[AgreementWriter]] = {
    "lstm": AttentionLSTMWriter,
    "afrnn": AfRNNWriter,
    "abrnn": AbRNNWriter,
}


def create_writer(network: Network, scope: str) -> AgreementWriter:
    return _WRITER_CLASSES[network.settings.network](network, scope)
