"""The bilingual RNN: a language model with the source sentence as a second input."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agree_decode.runtime.arrays import IntArray
from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.runtime.text.vocabulary import EOS_ID, UNK_ID
from agree_decode.train.devices import copy_to_device, select_masked_rows
from agree_decode.train.networks.attention import compute_attention_readout, compute_attention_scale
from agree_decode.train.networks.base import Dropout, Trainable, no_dropout
from agree_decode.train.settings import ScorerSettings

# Adjacent word classes of up to this many tokens in total share one masked matrix product. A GPU
# is limited by the number of kernel launches, and a CPU by the number of multiplications.
_MAX_GROUP_SIZE_BY_DEVICE_TYPE = {"cuda": 8192}


class BilingualRNN(Trainable):
    def __init__(self, settings: ScorerSettings, task: ScorerTask) -> None:
        super().__init__()
        self.settings = settings
        self.task = task
        embedding_size, hidden_size = settings.embedding_size, settings.hidden_size
        self.target_embedding = nn.Embedding(len(task.target_vocabulary), embedding_size)
        nn.init.normal_(self.target_embedding.weight, std=0.3)

        if task.context == "none":
            source_feature_count = 1
        elif task.context == "topics":
            source_feature_count = settings.topics
        else:
            source_feature_count = len(task.source_vocabulary)
        has_context_vector = task.context not in ("none", "attention")
        is_context_at_output = has_context_vector and settings.context_at == "output"
        context_size = hidden_size if is_context_at_output else embedding_size
        # Zero-initialized, so that a scorer initialized from a language model starts equal to it.
        self.source_embedding = nn.Embedding.from_pretrained(  # type: ignore[no-untyped-call]
            torch.zeros(source_feature_count, context_size),
            freeze=False,
            padding_idx=EOS_ID if task.has_bag else None,
        )
        self.source_readout: nn.Linear | None = None
        if is_context_at_output:
            # A recurrence that reads less-one's bags infers the next source word from their
            # differences, and ignores word order. This layer feeds them to the output only.
            self.source_readout = nn.Linear(hidden_size, hidden_size)
            for parameter in self.source_readout.parameters():
                nn.init.zeros_(parameter)
        self.attention: SourceAttention | None = None
        if task.context == "attention":
            self.attention = SourceAttention(embedding_size, hidden_size)
            nn.init.normal_(self.source_embedding.weight, std=0.3)

        self.sigmoid_offset = 0.5 if settings.centred and settings.cell == "sigmoid" else 0.0
        self.recurrent: nn.LSTM | nn.Linear = (
            nn.LSTM(embedding_size, hidden_size, batch_first=True)
            if settings.cell == "lstm"
            else nn.Linear(hidden_size, hidden_size, bias=False)
        )
        self.class_output = nn.Linear(hidden_size, len(task.class_starts))
        self.output = nn.Linear(hidden_size, len(task.target_vocabulary))

    def compute_contexts(
        self, features: Tensor, batch_indices: Tensor, removed_tokens: Tensor, scales: Tensor
    ) -> Tensor:
        """Compute the source context of each step: [rows, steps, context_size].

        The arguments are fields of `ScorerInputs`, but `batch_indices` is [rows, steps].
        """
        if self.task.has_bag:
            source_vectors = self.source_embedding(features).sum(1)
        elif self.task.context == "topics":
            source_vectors = features @ self.source_embedding.weight
        else:
            return scales.new_zeros(())
        contexts: Tensor = functional.embedding(batch_indices, source_vectors)
        if removed_tokens.shape[2]:
            removed_vectors = functional.embedding_bag(
                removed_tokens.flatten(0, 1),
                self.source_embedding.weight,
                mode="sum",
                padding_idx=EOS_ID,
            )
            contexts = contexts - removed_vectors.view_as(contexts)
        return contexts * scales[..., None]

    def forward(
        self, targets: Tensor, contexts: Tensor, target_mask: Tensor, dropout: Dropout = no_dropout
    ) -> Tensor:
        """Compute the log-probabilities of `targets[target_mask]`.

        Both are [rows, steps]. If they are host tensors, the device is never synchronized.
        """
        targets, target_mask = targets.cpu(), target_mask.cpu()
        inputs = self._embed_previous_tokens(targets)
        if self.source_readout is None:
            inputs = inputs + contexts
        hidden = select_masked_rows(target_mask, self._compute_hidden_states(dropout(inputs)))
        if self.source_readout is not None:
            projected_hidden = self.source_readout(dropout(hidden))
            joint = projected_hidden + dropout(select_masked_rows(target_mask, contexts))
            hidden = hidden + functional.gelu(joint)
        return self._compute_log_probs(dropout(hidden), targets[target_mask].numpy())

    def score_with_attention(
        self, source_ids: Tensor, targets: Tensor, target_mask: Tensor, dropout: Dropout
    ) -> Tensor:
        """Like `forward`, for the attention context. `source_ids` is [rows, source_length]."""
        assert self.attention is not None
        targets, target_mask = targets.cpu(), target_mask.cpu()
        embedded_source = dropout(self.source_embedding(source_ids))
        encoder_output = self.attention.encode(embedded_source, source_ids != EOS_ID, dropout)
        embedded_target = dropout(self._embed_previous_tokens(targets))
        hidden = self._compute_hidden_states(embedded_target + encoder_output.summary[:, None])
        readout = select_masked_rows(target_mask, self.attention(hidden, encoder_output, dropout))
        return self._compute_log_probs(dropout(readout), targets[target_mask].numpy())

    def _embed_previous_tokens(self, targets: Tensor) -> Tensor:
        embeddings: Tensor = self.target_embedding(copy_to_device(targets.roll(1, 1), self.device))
        return embeddings

    def _compute_hidden_states(self, inputs: Tensor) -> Tensor:
        """Run the recurrence with truncated backpropagation: [rows, steps, hidden_size]."""
        hidden = cell = inputs.new_zeros(1, len(inputs), self.settings.hidden_size)
        outputs = []
        block_length = self.settings.backpropagation_steps or inputs.shape[1]
        for block in torch.split(inputs, block_length, 1):
            if isinstance(self.recurrent, nn.LSTM):
                block_outputs, (hidden, cell) = self.recurrent(block, (hidden, cell))
                outputs.append(block_outputs)
            else:
                for step_inputs in block.unbind(1):
                    hidden = (step_inputs + self.recurrent(hidden)).sigmoid() - self.sigmoid_offset
                    outputs.append(hidden.transpose(0, 1))
            hidden, cell = hidden.detach(), cell.detach()
        return torch.cat(outputs, 1)

    def _compute_log_probs(self, hidden: Tensor, targets: IntArray) -> Tensor:
        """Compute log P(class) + log P(word | class), with one matrix product per class group.

        `hidden` is [token_count, hidden_size], and `targets` is [token_count].
        """
        task, device = self.task, hidden.device
        max_group_size = _MAX_GROUP_SIZE_BY_DEVICE_TYPE.get(device.type, 0)
        group_bounds = _compute_group_bounds(task.class_bounds, max_group_size)
        group_sizes = np.diff(group_bounds).tolist()
        groups = group_bounds.searchsorted(targets, "right") - 1
        token_counts = np.bincount(groups, minlength=len(group_sizes)).tolist()
        host_order = groups.argsort(kind="stable")
        indices = np.stack([host_order, host_order.argsort(), targets[host_order]])
        order, inverse_order, sorted_targets = copy_to_device(torch.from_numpy(indices), device)
        token_classes = copy_to_device(torch.from_numpy(task.token_classes), device)
        sorted_hidden = hidden.index_select(0, order)

        word_losses = []
        for (start, stop), states, tokens, weight, bias in zip(
            pairwise(group_bounds.tolist()),
            torch.split(sorted_hidden, token_counts),
            torch.split(sorted_targets, token_counts),
            torch.split(self.output.weight, group_sizes),
            torch.split(self.output.bias, group_sizes),
            strict=True,
        ):
            if not len(tokens):
                continue
            logits = functional.linear(states, weight, bias)
            if task.token_classes[start] != task.token_classes[stop - 1]:
                is_other_class = token_classes[start:stop] != token_classes[tokens, None]
                logits = logits.masked_fill(is_other_class, -torch.inf)
            word_losses.append(_compute_token_losses(logits, tokens - start))
        class_logits = self.class_output(sorted_hidden)
        log_probs = (
            torch.where(sorted_targets == UNK_ID, task.unknown_word_log_fraction, 0.0)
            - torch.cat(word_losses)
            - _compute_token_losses(class_logits, token_classes[sorted_targets])
        )
        return log_probs.index_select(0, inverse_order)


def _compute_group_bounds(class_bounds: IntArray, max_group_size: int) -> IntArray:
    """Return the `class_bounds` that remain after merging classes up to `max_group_size` tokens."""
    group_bounds = [0]
    for start, stop in pairwise(class_bounds[1:].tolist()):
        if stop - group_bounds[-1] > max_group_size:
            group_bounds.append(start)
    return np.array([*group_bounds, class_bounds[-1]])


def _compute_token_losses(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits, targets, reduction="none")


class EncoderOutput(NamedTuple):
    summary: Tensor  # [batch, embedding_size]
    keys: Tensor  # [batch, source_length, hidden_size]
    values: Tensor  # [batch, source_length, hidden_size]
    source_mask: Tensor  # [batch, source_length], false at padding


class SourceAttention(nn.Module):
    """A bidirectional LSTM encoder of padded sources, and attention over its annotations."""

    def __init__(self, embedding_size: int, hidden_size: int) -> None:
        super().__init__()
        # Two LSTMs, since the backward pass of a bidirectional one would start in the padding.
        self.ascending = nn.LSTM(embedding_size, embedding_size, batch_first=True)
        self.descending = nn.LSTM(embedding_size, embedding_size, batch_first=True)
        self.summary = nn.Linear(2 * embedding_size, embedding_size, bias=False)
        self.keys = nn.Linear(2 * embedding_size, hidden_size, bias=False)
        self.values = nn.Linear(2 * embedding_size, hidden_size, bias=False)
        self.readout = nn.Linear(hidden_size, hidden_size)
        self.upper = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.scale = compute_attention_scale(hidden_size)

    def encode(
        self, embedded_source: Tensor, source_mask: Tensor, dropout: Dropout
    ) -> EncoderOutput:
        rows = torch.arange(source_mask.shape[0], device=embedded_source.device)
        positions = torch.arange(source_mask.shape[1], device=embedded_source.device)
        last_positions = source_mask.sum(1) - 1
        reversed_positions = torch.where(
            source_mask, last_positions[:, None] - positions, positions
        )
        reversal_index = rows[:, None], reversed_positions
        forward_states = self.ascending(embedded_source)[0]
        backward_states = self.descending(embedded_source[reversal_index])[0][reversal_index]
        final_states = torch.cat([forward_states[rows, last_positions], backward_states[:, 0]], 1)
        annotations = torch.cat([forward_states, backward_states], 2)
        annotations = dropout(functional.layer_norm(annotations, annotations.shape[2:]))
        return EncoderOutput(
            summary=self.summary(final_states),
            keys=self.keys(annotations),
            values=self.values(annotations),
            source_mask=source_mask,
        )

    def forward(self, hidden: Tensor, encoder_output: EncoderOutput, dropout: Dropout) -> Tensor:
        """Map decoder states to the readout. Both are [batch, steps, hidden_size]."""

        def apply_masked_softmax(energies: Tensor) -> Tensor:
            return energies.masked_fill(~encoder_output.source_mask[:, None], -torch.inf).softmax(2)

        return compute_attention_readout(
            hidden,
            encoder_output.keys,
            encoder_output.values,
            scale=self.scale,
            normalize_energies=apply_masked_softmax,
            projection=self.readout,
            upper_layer=self.upper,
            dropout=dropout,
        )
