"""The agreement paper's attention-based network (section 2.1.2), after Bahdanau et al. (2015)."""

import torch
from torch import Tensor, nn

from agree_decode.train.networks.base import Dropout, Network
from agree_decode.train.networks.cells import ResetFirstBiGRU, ResetFirstGRUCell
from agree_decode.train.settings import Settings


class AbRNN(Network):
    """A bidirectional GRU encoder, and a GRU decoder with additive attention.

    The agreement paper does not specify the initial state or the readout. Both follow Bahdanau
    et al.
    """

    def __init__(
        self, settings: Settings, source_vocabulary_size: int, target_vocabulary_size: int
    ) -> None:
        super().__init__(settings, source_vocabulary_size, target_vocabulary_size)
        encoder_size, decoder_size = settings.encoder_size, settings.decoder_size
        annotation_size = 2 * encoder_size
        input_sizes = [settings.embedding_size] + [annotation_size] * (settings.encoder_layers - 1)
        self.encoder = nn.ModuleList(
            nn.GRU(input_size, encoder_size, batch_first=True, bidirectional=True)
            if settings.fused_cell
            else ResetFirstBiGRU(input_size, encoder_size)
            for input_size in input_sizes
        )
        self.bridge = nn.Linear(encoder_size, decoder_size)
        self.keys = nn.Linear(annotation_size, decoder_size, bias=False)
        self.query = nn.Linear(decoder_size, decoder_size, bias=False)
        self.energy = nn.Linear(decoder_size, 1, bias=False)
        cell_type = nn.GRUCell if settings.fused_cell else ResetFirstGRUCell
        cell_input_size = settings.embedding_size + annotation_size  # previous token, then context
        self.decoder = cell_type(cell_input_size, decoder_size)
        self.readout = nn.Linear(cell_input_size + decoder_size, 2 * settings.readout_size)

    def forward(self, embedded_source: Tensor, embedded_target: Tensor, dropout: Dropout) -> Tensor:
        annotations = embedded_source
        for layer in self.encoder:
            annotations = dropout(layer(annotations)[0])  # [batch, source_length, annotation_size]
        hidden = self.bridge(annotations[:, 0, self.settings.encoder_size :]).tanh()
        keys = self.keys(annotations)
        readout_inputs = []
        for embedded_token in embedded_target.unbind(1):
            attention_weights = self.energy((keys + self.query(hidden)[:, None]).tanh()).softmax(1)
            context = (attention_weights.mT @ annotations)[:, 0]
            cell_input = torch.cat([embedded_token, context], 1)
            hidden = self.decoder(cell_input, hidden)
            readout_inputs.append(torch.cat([cell_input, hidden], 1))
        maxout_pieces = self.readout(torch.stack(readout_inputs, 1)).chunk(2, 2)
        return torch.maximum(*maxout_pieces)
