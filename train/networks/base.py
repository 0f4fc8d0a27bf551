"""Base classes of the networks, and dropout.

The attribute names of submodules and parameters in this package are tensor names in checkpoints.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from agree_decode.train.devices import copy_to_device, select_masked_rows
from agree_decode.train.networks.analogies import AnalogyEmbedding
from agree_decode.train.settings import Settings

Dropout = Callable[[Tensor], Tensor]
_VOCABULARY_MODULE_PREFIXES = (
    "source_embedding.",
    "target_embedding.",
    "output.",
    "class_output.",
    "analogy.",
)


def no_dropout(values: Tensor) -> Tensor:
    return values


class SeededDropout:
    """Dropout with a private generator, so that concurrently trained members are deterministic."""

    def __init__(self, probability: float, seed: int, device: torch.device) -> None:
        self._probability = probability
        self._generator = torch.Generator(device).manual_seed(seed)

    def __call__(self, values: Tensor) -> Tensor:
        if not self._probability:
            return values
        # Random number generation dominates on a CPU, so each int64 supplies four int16 samples.
        random_words = values.new_empty((values.numel() + 3) // 4, dtype=torch.int64)
        random_words.random_(-(2**63), None, generator=self._generator)
        samples = random_words.view(torch.int16)[: values.numel()]
        keep_mask = samples.to(values.dtype).ge_((self._probability - 0.5) * 2**16)
        return values * keep_mask.div_(1 - self._probability).view(values.shape)


class Trainable(nn.Module):
    """A network that the training loop can optimize.

    A submodule with one row per symbol must have a name in `_VOCABULARY_MODULE_PREFIXES`.
    """

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def get_embedding_weights(self) -> list[nn.Parameter]:
        names = "source_embedding.weight", "target_embedding.weight"
        return [parameter for name, parameter in self.named_parameters() if name in names]

    def get_hidden_matrices(self) -> list[nn.Parameter]:
        return [
            parameter
            for name, parameter in self.named_parameters()
            if parameter.ndim == 2 and not name.startswith(_VOCABULARY_MODULE_PREFIXES)
        ]


class Network(Trainable):
    """The embeddings and output layer of an encoder-decoder. Subclasses implement `forward`."""

    def __init__(
        self, settings: Settings, source_vocabulary_size: int, target_vocabulary_size: int
    ) -> None:
        super().__init__()
        self.settings = settings
        self.source_embedding = nn.Embedding(source_vocabulary_size, settings.embedding_size)
        self.target_embedding = nn.Embedding(target_vocabulary_size, settings.embedding_size)
        self.output = nn.Linear(settings.readout_size, target_vocabulary_size)
        self.is_right_to_left = False
        self.analogy: AnalogyEmbedding | None = None
        self.embedding_scale = 1.0
        if settings.tie_embeddings:
            self.output.weight = self.target_embedding.weight
            # Rare words get few updates, so the initial weights must be small. The scale restores
            # unit variance at the network's input.
            self.embedding_scale = settings.embedding_size**0.5
            for embedding in (self.source_embedding, self.target_embedding):
                nn.init.normal_(embedding.weight, std=1 / self.embedding_scale)

    def forward(self, embedded_source: Tensor, embedded_target: Tensor, dropout: Dropout) -> Tensor:
        """Compute the readout, [batch, steps, readout_size], with teacher forcing.

        `embedded_source` is [batch, source_length, embedding_size]. `embedded_target` is
        [batch, steps, embedding_size], and begins with the start token.
        """
        raise NotImplementedError

    def embed_source(self, tokens: Tensor) -> Tensor:
        embedded: Tensor = self.source_embedding(tokens) * self.embedding_scale
        return embedded

    def embed_target(self, tokens: Tensor) -> Tensor:
        embedded: Tensor = self.target_embedding(tokens) * self.embedding_scale
        return embedded

    def compute_logits(
        self,
        source_ids: Tensor,
        decoder_inputs: Tensor,
        target_mask: Tensor,
        dropout: Dropout = no_dropout,
    ) -> Tensor:
        """Compute the logits at the true steps of `target_mask`: [token_count, vocabulary_size].

        `source_ids` ([batch, source_length], unpadded) and `target_mask` ([batch, steps]) are on
        the host. `decoder_inputs` ([batch, steps]) is on the network's device.
        """
        embedded_source = self.embed_source(copy_to_device(source_ids, decoder_inputs.device))
        if self.analogy is not None:
            embedded_source = embedded_source + self.analogy(source_ids)
        readout = self(
            dropout(embedded_source), dropout(self.embed_target(decoder_inputs)), dropout
        )
        logits: Tensor = self.output(dropout(select_masked_rows(target_mask, readout)))
        return logits
