"""The agreement paper's attention-free network (section 2.1.1)."""

from torch import Tensor, nn

from agree_decode.runtime.text.vocabulary import EOS_ID
from agree_decode.train.networks.base import Dropout, Network
from agree_decode.train.networks.cells import PeepholeLSTM
from agree_decode.train.settings import Settings


class AfRNN(Network):
    """The encoder reads the reversed source. Each layer's final state initializes its decoder's."""

    def __init__(
        self, settings: Settings, source_vocabulary_size: int, target_vocabulary_size: int
    ) -> None:
        super().__init__(settings, source_vocabulary_size, target_vocabulary_size)
        hidden_size = settings.decoder_size
        input_sizes = [settings.embedding_size] + [hidden_size] * (settings.encoder_layers - 1)

        def build_layer(input_size: int) -> nn.Module:
            if settings.fused_cell:
                return nn.LSTM(input_size, hidden_size, batch_first=True)
            return PeepholeLSTM(input_size, hidden_size)

        self.encoder = nn.ModuleList(map(build_layer, input_sizes))
        self.decoder = nn.ModuleList(map(build_layer, input_sizes))
        self.readout = nn.Linear(hidden_size, settings.readout_size)

    def embed_target(self, tokens: Tensor) -> Tensor:
        """Embed `tokens`, with a zero vector for the start token, whose id is `EOS_ID`."""
        token_mask = (tokens != EOS_ID)[..., None]
        return super().embed_target(tokens) * token_mask

    def forward(self, embedded_source: Tensor, embedded_target: Tensor, dropout: Dropout) -> Tensor:
        encoder_hidden, decoder_hidden = embedded_source.flip(1), embedded_target
        for encoder_layer, decoder_layer in zip(self.encoder, self.decoder, strict=True):
            encoder_hidden, final_state = encoder_layer(encoder_hidden)
            decoder_hidden, _ = decoder_layer(decoder_hidden, final_state)
            encoder_hidden, decoder_hidden = dropout(encoder_hidden), dropout(decoder_hidden)
        readout: Tensor = self.readout(decoder_hidden).tanh()
        return readout
