"""Embeds, for each source letter, the target tokens aligned to it in similar training words."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from agree_decode.runtime.agreement.analogies import (
    ANCHOR_COUNT,
    MAX_CHUNK_LENGTH,
    Analogies,
    get_context_match_lengths,
)
from agree_decode.train.devices import copy_to_device


class AnalogyEmbedding(nn.Module):
    """A weighted sum of the neighbors' label and match context embeddings.

    Each anchor (prefix or suffix) fills half of the output. `trust` holds the log-weight of each
    match context.
    """

    def __init__(
        self, analogies: Analogies, target_vocabulary_size: int, embedding_size: int
    ) -> None:
        super().__init__()
        self.analogies = analogies
        size_per_anchor = embedding_size // ANCHOR_COUNT
        shape = (target_vocabulary_size, ANCHOR_COUNT, MAX_CHUNK_LENGTH, size_per_anchor)
        self.tokens = nn.Parameter(0.35 * torch.randn(shape))
        # The initial weight grows with the match length, and is near 0 outside the match.
        match_lengths = torch.from_numpy(get_context_match_lengths()).repeat(ANCHOR_COUNT)
        self.trust = nn.Parameter(torch.where(match_lengths > 0, match_lengths - 5.0, -9.0))
        self.contexts = nn.Parameter(torch.zeros(len(match_lengths), size_per_anchor))
        self.chunks: Tensor
        self.register_buffer("chunks", torch.tensor(analogies.chunks), persistent=False)

    def compute_label_embeddings(self) -> Tensor:
        """Sum each chunk's token embeddings: [anchor_count * label_count, size_per_anchor]."""
        positions = torch.arange(self.chunks.shape[1], device=self.chunks.device)
        return self.tokens[self.chunks, :, positions].sum(1).transpose(0, 1).flatten(0, 1)

    def forward(self, source_ids: Tensor) -> Tensor:
        """Map host token ids [batch, length] to embeddings [batch, length, embedding_size]."""
        label_ids, context_ids = (
            copy_to_device(torch.from_numpy(ids).flatten(0, 2), self.trust.device)
            for ids in self.analogies.compute_features(source_ids.numpy())
        )
        weights = functional.embedding(context_ids, self.trust[:, None])[..., 0].exp()
        weights = weights / (1 + weights.sum(1, keepdim=True))  # weak matches sum to nearly 0
        label_sums = functional.embedding_bag(
            label_ids, self.compute_label_embeddings(), mode="sum", per_sample_weights=weights
        )
        context_sums = functional.embedding_bag(
            context_ids, self.contexts, mode="sum", per_sample_weights=weights
        )
        return (label_sums + context_sums).view(*source_ids.shape, -1)
