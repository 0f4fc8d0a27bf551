"""Fake decoders that are small enough for brute-force search, and use no product code to score."""

from contextlib import contextmanager
from functools import cache
from itertools import product

import numpy as np

from agree_decode.runtime.search.beam import TrieBackend
from agree_decode.runtime.search.protocol import NO_FORCED_TOKEN, GreedyOutput, StepOutput
from agree_decode.runtime.search.search_space import SearchSpace, start_state_tries

EOS_ID = 0


class FakeDecoder:
    """An ensemble with one member per seed, and a random distribution for each prefix."""

    def __init__(self, seeds, vocabulary_size=4, logit_scale=2.0, top_k=None, stored_top_k=None):
        self.vocabulary_size, self.top_k, self.stored_top_k = vocabulary_size, top_k, stored_top_k
        self.computed_row_count = 0

        @cache
        def get_log_probs(source, prefix):
            member_log_probs = []
            for seed in seeds:
                generator = np.random.default_rng([seed, source, *prefix, len(prefix)])
                logits = logit_scale * generator.normal(size=vocabulary_size)
                member_log_probs.append(logits - np.log(np.exp(logits).sum()))
            return np.mean(member_log_probs, axis=0).astype(np.float32)

        self.get_log_probs = get_log_probs

    def decode_greedy(self, batch_indices, forced_tokens):
        outputs = []
        for source, forced_row in zip(batch_indices.tolist(), forced_tokens.tolist(), strict=True):
            tokens, scores, second_best_scores = [], [], []
            for forced_token in forced_row:
                log_probs = self.get_log_probs(source, tuple(tokens))
                token = int(log_probs.argmax()) if forced_token == NO_FORCED_TOKEN else forced_token
                tokens.append(token)
                scores.append(log_probs[token])
                second_best_scores.append(np.delete(log_probs, token).max())
            outputs.append((tokens, scores, second_best_scores))
        return GreedyOutput(*map(np.array, zip(*outputs, strict=True)))

    def score_sequence(self, source, tokens):
        return sum(
            self.get_log_probs(source, tuple(tokens[:position]))[token]
            for position, token in enumerate([*tokens, EOS_ID])
        )

    @contextmanager
    def start(self, source_ids, top_k):
        yield FakeDecoderState(self, source_ids[:, 0].tolist())


class FakeDecoderState:
    """Each row is a (source, prefix) pair. An initial state has the prefix None."""

    def __init__(self, decoder, sources):
        self.decoder, self.next_row = decoder, len(sources)
        self.has_longer_lists = decoder.stored_top_k is not None
        self.rows = {row: (source, None) for row, source in enumerate(sources)}

    def step(self, parents, tokens, batch_indices):
        children = self.build_children(parents, tokens)
        self.rows.update(enumerate(children, self.next_row))
        self.next_row += len(children)
        self.decoder.computed_row_count += len(children)
        return self.list_tokens(children, self.decoder.stored_top_k or self.decoder.top_k)

    def compute_full_lists(self, parents, tokens, batch_indices):
        return self.list_tokens(self.build_children(parents, tokens), self.decoder.top_k)

    def build_children(self, parents, tokens):
        parent_rows = [self.rows[parent] for parent in parents.tolist()]
        return [
            (source, () if prefix is None else (*prefix, token))
            for (source, prefix), token in zip(parent_rows, tokens.tolist(), strict=True)
        ]

    def list_tokens(self, rows, top_k):
        scores = np.stack([self.decoder.get_log_probs(*row) for row in rows])
        if top_k is None:
            return StepOutput(scores)
        top_k_tokens = np.argsort(-scores, axis=1)[:, :top_k]
        return StepOutput(np.take_along_axis(scores, top_k_tokens, 1), top_k_tokens)

    def lookup_scores(self, rows, tokens):
        scores = [
            self.decoder.get_log_probs(*self.rows[row])[token]
            for row, token in zip(rows, tokens, strict=True)
        ]
        return np.array(scores, np.float32)

    def seek(self, row):
        self.next_row = row


class FakeModel:
    """An l2r and an r2l `FakeDecoder`, with the methods for brute-force search."""

    def __init__(self, seed, member_count=1, **options):
        self.l2r = FakeDecoder(range(100 * seed, 100 * seed + member_count), **options)
        self.r2l = FakeDecoder(range(100 * seed + 50, 100 * seed + 50 + member_count), **options)

    def score_output(self, source, tokens):
        l2r_score = self.l2r.score_sequence(source, tokens)
        return l2r_score, self.r2l.score_sequence(source, tokens[::-1])

    def enumerate_outputs(self, max_length, *, min_length=1, banned_token=None):
        tokens = [token for token in range(1, self.l2r.vocabulary_size) if token != banned_token]
        lengths = range(min_length, max_length + 1)
        return [output for length in lengths for output in product(tokens, repeat=length)]

    def rank_outputs(self, source, outputs, weights=(1, 1), length_penalty=0):
        def compute_total(tokens):
            weighted_sum = np.dot(weights, self.score_output(source, tokens))
            return weighted_sum / (len(tokens) + 1) ** length_penalty

        return sorted(set(outputs), key=compute_total, reverse=True)

    @contextmanager
    def open_search_space(
        self, max_lengths, *, min_length=1, banned_token=None, directions=("l2r", "r2l")
    ):
        """Yield the search space of sources 0, 1, ..., one for each of `max_lengths`."""
        decoders = {direction: getattr(self, direction) for direction in directions}
        with start_state_tries(decoders, np.arange(len(max_lengths))[:, None]) as tries:
            min_lengths = np.minimum(max_lengths, min_length)
            backends = {index: TrieBackend(trie) for index, trie in tries.items()}
            yield SearchSpace(backends, np.array(max_lengths), min_lengths, banned_token)


def get_outputs(hypotheses, source):
    """Return the token tuples of `source` in a `HypothesisBatch`, without padding."""
    rows = hypotheses.tokens[hypotheses.batch_indices == source]
    return [tuple(row[row != EOS_ID].tolist()) for row in rows]
