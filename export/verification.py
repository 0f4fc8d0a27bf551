"""Compares a bundle's graphs, run through the runtime's decoder, with the PyTorch networks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from agree_decode.export.graphs.shortlist import Shortlist
from agree_decode.runtime.agreement.graphs import GraphDecoder, load_analogies
from agree_decode.runtime.arrays import FloatArray, pad_sequences
from agree_decode.runtime.bundle.agreement_manifest import AgreementManifest
from agree_decode.runtime.bundle.directory import Bundle
from agree_decode.runtime.bundle.manifest import Precision
from agree_decode.runtime.datatypes.device import CPU
from agree_decode.runtime.datatypes.direction import Direction
from agree_decode.runtime.errors import ExportError
from agree_decode.runtime.search.protocol import NO_FORCED_TOKEN
from agree_decode.runtime.search.search_space import start_state_tries
from agree_decode.runtime.text.vocabulary import EOS_ID
from agree_decode.train.agreement.corpus import Example
from agree_decode.train.networks import Network

_BATCH_SIZES = (1, 3, 8)
_TOP_K = 2
_GREEDY_STEP_COUNT = 6
_TOLERANCES = {"float32": 1e-3, "compact": 0.1, "float16": 0.1, "int8": 0.5}


@dataclass(frozen=True)
class ReferenceEnsemble:
    """The PyTorch networks of one direction, which compute the expected scores."""

    direction: Direction
    networks: Sequence[Network]
    shortlist: Shortlist | None
    precision: Precision

    @torch.no_grad()
    def compute_scores(self, source: list[int], target: list[int]) -> FloatArray:
        """Return mean log-probabilities, [steps, symbols]. `target` is in decoding order."""
        decoder_inputs = torch.tensor([[EOS_ID, *target]])
        target_mask = torch.ones_like(decoder_inputs, dtype=torch.bool)
        inputs = torch.tensor([source]), decoder_inputs, target_mask
        logits = torch.stack([network.compute_logits(*inputs) for network in self.networks])
        allowed_logits = logits
        if self.shortlist:
            allowed_logits = logits[:, :, self.shortlist.get_allowed_tokens(source)]
        log_probs = logits - allowed_logits.logsumexp(2, keepdim=True)
        scores: FloatArray = log_probs.mean(0).clamp(max=0).numpy()
        return scores


def verify_graphs(
    bundle: Bundle[AgreementManifest], reference: ReferenceEnsemble, examples: Sequence[Example]
) -> float:
    """Return the largest difference in a token's score, over ragged batches of several sizes."""
    direction = reference.direction
    decoder = GraphDecoder(bundle, direction, [CPU], threads=1, analogies=load_analogies(bundle))
    sorted_examples = sorted(examples, key=lambda example: len(example.source))
    differences = []
    for batch_size in _BATCH_SIZES:
        indices = np.linspace(0, len(sorted_examples) - 1, batch_size).astype(int)
        batch = [sorted_examples[index] for index in indices]
        differences += _compute_step_differences(decoder, reference, batch)
    if decoder.has_greedy:
        batch = [sorted_examples[0], sorted_examples[-1]]
        differences += _compute_greedy_differences(decoder, reference, batch)
    return validate_differences(differences, f"the {direction} graphs", reference.precision)


def validate_differences(
    differences: Sequence[float], graph_description: str, precision: Precision
) -> float:
    """Return the largest difference, or raise `ExportError` if it exceeds the tolerance."""
    max_difference, tolerance = float(np.max(differences)), _TOLERANCES[precision]
    if not max_difference <= tolerance:  # also true for NaN
        raise ExportError(
            f"{graph_description} differ from PyTorch by {max_difference:.2g} in a token's score, "
            f"over the {precision} tolerance of {tolerance:g}: no bundle was written"
        )
    return max_difference


def _compute_step_differences(
    decoder: GraphDecoder, reference: ReferenceEnsemble, examples: Sequence[Example]
) -> list[float]:
    """Compare each step's top-k scores and the scores of the target tokens with PyTorch's."""
    sources, targets = zip(*examples, strict=True)
    source_ids = pad_sequences(sources, max(map(len, sources)))
    target_ids = pad_sequences(targets, max(map(len, targets)) + 1)
    stride = -1 if reference.direction == "r2l" else 1
    differences = []
    with start_state_tries({reference.direction: decoder}, source_ids, _TOP_K) as tries:
        (trie,) = tries.values()
        target_scores, nodes = trie.score_sequences(np.arange(len(examples)), target_ids)
        for row, (source, target) in enumerate(examples):
            # The target positions in decoding order, with EOS last.
            positions = np.array([*range(len(target))[::stride], len(target)])
            expected = reference.compute_scores(source, target[::stride])  # [steps, symbols]

            step_scores, top_tokens = trie.get_step_output(nodes[row, positions])
            expected_step_scores = expected
            if top_tokens is not None:
                expected_step_scores = np.take_along_axis(expected, top_tokens, 1)
            differences.append(abs(step_scores - expected_step_scores).max())

            expected_target_scores = expected[np.arange(len(positions)), target_ids[row, positions]]
            differences.append(abs(target_scores[row, positions] - expected_target_scores).max())
    return list(map(float, differences))


def _compute_greedy_differences(
    decoder: GraphDecoder, reference: ReferenceEnsemble, examples: Sequence[Example]
) -> list[float]:
    """Check that each greedy step selects PyTorch's best token, and reports its top two scores."""
    sources = [example.source for example in examples]
    encoder_inputs = decoder.build_encoder_inputs(pad_sequences(sources, max(map(len, sources))))
    forced_tokens = np.full((len(sources), _GREEDY_STEP_COUNT), NO_FORCED_TOKEN)
    with decoder.start_greedy(encoder_inputs) as decode_greedy:
        output = decode_greedy(np.arange(len(sources)), forced_tokens)
    differences = []
    for source, tokens, best_scores, second_best_scores in zip(sources, *output, strict=True):
        # Steps after the first EOS are undefined.
        step_count = np.append(tokens, EOS_ID).tolist().index(EOS_ID) + 1
        scores = reference.compute_scores(source, tokens[:-1].tolist())  # [steps, symbols]
        selected_scores = scores[np.arange(_GREEDY_STEP_COUNT), tokens]
        expected = np.sort(scores)[:, -2], scores.max(axis=1), selected_scores
        actual = second_best_scores, best_scores, best_scores
        differences.append(abs(np.subtract(actual, expected))[:, :step_count].max())
    return differences
