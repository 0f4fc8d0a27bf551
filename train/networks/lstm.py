"""The default network, designed for accuracy per minute of CPU training.

Attention follows the recurrence, with no input feeding, so training runs whole sequences through
the fused LSTM kernel.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from agree_decode.train.networks.attention import compute_attention_readout, compute_attention_scale
from agree_decode.train.networks.base import Dropout, Network
from agree_decode.train.settings import Settings


class AttentionLSTM(Network):
    def __init__(
        self, settings: Settings, source_vocabulary_size: int, target_vocabulary_size: int
    ) -> None:
        super().__init__(settings, source_vocabulary_size, target_vocabulary_size)
        decoder_size, readout_size = settings.decoder_size, settings.readout_size
        annotation_size = 2 * settings.encoder_size
        input_sizes = [settings.embedding_size] + [annotation_size] * (settings.encoder_layers - 1)
        self.encoder = nn.ModuleList(
            nn.LSTM(input_size, settings.encoder_size, batch_first=True, bidirectional=True)
            for input_size in input_sizes
        )
        self.bridge = nn.Linear(annotation_size, decoder_size)
        self.keys = nn.Linear(annotation_size, decoder_size, bias=False)
        self.values = nn.Linear(annotation_size, readout_size, bias=False)
        self.decoder = nn.LSTM(settings.embedding_size, decoder_size, batch_first=True)
        self.readout = nn.Linear(decoder_size, readout_size)
        self.upper = (
            nn.LSTM(readout_size, readout_size, batch_first=True) if settings.upper_layer else None
        )
        self.attention_scale = compute_attention_scale(decoder_size)

    def forward(self, embedded_source: Tensor, embedded_target: Tensor, dropout: Dropout) -> Tensor:
        annotations, (final_hidden, _) = self.encoder[0](embedded_source)
        for layer in self.encoder[1:]:
            annotations, (final_hidden, _) = layer(dropout(annotations))
        annotations = dropout(functional.layer_norm(annotations, annotations.shape[2:]))
        initial_cell = self.bridge(torch.cat([final_hidden[0], final_hidden[1]], 1))[None]
        hidden, _ = self.decoder(embedded_target, (initial_cell.tanh(), initial_cell))
        return compute_attention_readout(
            hidden,
            self.keys(annotations),
            self.values(annotations),
            scale=self.attention_scale,
            normalize_energies=self._normalize_energies,
            projection=self.readout,
            upper_layer=self.upper,
            dropout=dropout,
        )

    def _normalize_energies(self, energies: Tensor) -> Tensor:
        if self.settings.attention_window:
            return self._apply_attention_window(energies)
        return energies.softmax(2)

    def _apply_attention_window(self, energies: Tensor) -> Tensor:
        """Compute attention weights under a Gaussian window: [batch, steps, source_length].

        Each step's window is centered one token after the previous step's expected position,
        which keeps the alignment monotonic on long sources.
        """
        token_spacing = 1 / self.settings.attention_window  # positions are in window widths
        positions = token_spacing * torch.arange(energies.shape[2], device=energies.device)
        if self.is_right_to_left:
            positions = positions.flip(0)
        center = positions.new_zeros(len(energies), 1)
        weights_per_step = []
        for step_energies in energies.float().unbind(1):
            weights = (step_energies - (positions - center).square()).softmax(1)
            center = (weights * positions).sum(1, keepdim=True) + token_spacing
            weights_per_step.append(weights)
        return torch.stack(weights_per_step, 1)
