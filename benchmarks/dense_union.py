"""A PyTorch baseline for the union search, on dense [batch, beam] tensors.

To keep the comparison fair, sources are batched by length and encoded once per direction, a beam
shares its source's keys and values, finished sources are removed from the batch, and rescoring
runs whole sequences through the fused kernels where the network allows it.
"""

from itertools import batched, groupby

import torch
from torch.nn import functional

from agree_decode.runtime.datatypes.search_options import SearchOptions
from agree_decode.runtime.text.vocabulary import EOS_ID, FIRST_SYMBOL_ID, UNK_ID

_MAX_RESCORED_LOGITS = 1 << 28


class DenseDecoder:
    """One direction's network, with an encoded batch of sources of equal length.

    A subclass has `build_initial_state(beam_size)`, whose tensors are [1, batch * beam, width], and
    `compute_readout(tokens, state, batch_indices)`, where `tokens` is [batch, beam, steps].
    """

    def __init__(self, network, source):
        self.network, self.batch_size = network, len(source)

    def run_steps(self, tokens, state, batch_indices):
        """Map `tokens`, [batch, beam, steps], to log-probabilities and the next state."""
        readout, state = self.compute_readout(tokens, state, batch_indices)
        log_probs = self.network.output(readout).log_softmax(-1, dtype=torch.float32)
        return log_probs.view(*tokens.shape, -1), state

    def run_beam_search(self, options, max_length):
        """Return hypotheses, [batch, beam, max_length + 1], and their scores, [batch, beam]."""
        batch_size, beam_size = self.batch_size, options.beam_size
        hypotheses = torch.zeros(batch_size, beam_size, max_length + 1).long()
        hypothesis_scores = torch.zeros(batch_size, beam_size)
        active_indices, state = torch.arange(batch_size), self.build_initial_state(1)
        prefixes, scores = torch.zeros(batch_size, 1, 1).long(), torch.zeros(batch_size, 1)
        for step in range(max_length + 1):
            log_probs, state = self.run_steps(prefixes[:, :, -1:], state, active_indices)
            log_probs = log_probs[:, :, 0]
            log_probs[:, :, UNK_ID if step else slice(FIRST_SYMBOL_ID)] = -torch.inf
            has_ended = (prefixes[:, :, -1] == EOS_ID) & (step > 0)
            must_end = has_ended | (step == max_length)
            log_probs[:, :, UNK_ID:].masked_fill_(must_end[..., None], -torch.inf)
            log_probs[:, :, EOS_ID].masked_fill_(has_ended, 0)
            scores, top_indices = (scores[..., None] + log_probs).flatten(1).topk(beam_size)
            parents, tokens = top_indices // log_probs.shape[2], top_indices % log_probs.shape[2]
            rows = torch.arange(len(active_indices))[:, None]
            if options.prune:  # this ends a source's search earlier
                new_scores = scores.masked_fill(has_ended[rows, parents], -torch.inf)
                threshold = new_scores.amax(1, keepdim=True) - options.prune
                is_pruned = (scores < threshold) & ~has_ended[rows, parents]
                scores = scores.masked_fill(is_pruned, -torch.inf)
            tokens = tokens.masked_fill(scores.isinf(), EOS_ID)
            flat_parents = rows * prefixes.shape[1] + parents
            prefixes = torch.cat([prefixes[rows, parents], tokens[..., None]], 2)

            is_finished = (tokens == EOS_ID).all(1)
            if is_finished.any():
                finished_indices, is_active = active_indices[is_finished], ~is_finished
                hypotheses[finished_indices, :, : step + 1] = prefixes[is_finished, :, 1:]
                hypothesis_scores[finished_indices] = scores[is_finished]
                active_indices, flat_parents = active_indices[is_active], flat_parents[is_active]
                prefixes, scores = prefixes[is_active], scores[is_active]
                if not len(active_indices):
                    break
            state = tuple(tensor[:, flat_parents.flatten()] for tensor in state)
        return hypotheses, hypothesis_scores

    def score_targets(self, targets):
        """Return the log-probabilities, [batch, beam], of `targets`, [batch, beam, length]."""
        lengths = (targets != EOS_ID).sum(2, keepdim=True)
        targets = targets[:, :, : lengths.max() + 1]
        state, token_log_probs = self.build_initial_state(targets.shape[1]), []
        logits_per_step = targets[..., 0].numel() * self.network.output.out_features
        chunk_size = max(1, _MAX_RESCORED_LOGITS // logits_per_step)
        for inputs, outputs in zip(
            targets.roll(1, 2).split(chunk_size, 2), targets.split(chunk_size, 2), strict=True
        ):
            log_probs, state = self.run_steps(inputs, state, slice(None))
            token_log_probs.append(log_probs.gather(3, outputs[..., None])[..., 0])
        return (torch.cat(token_log_probs, 2) * (torch.arange(targets.shape[2]) <= lengths)).sum(2)


class DenseLSTMDecoder(DenseDecoder):
    def __init__(self, network, source):
        super().__init__(network, source)
        annotations = network.embed_source(source)
        if network.analogy is not None:
            with torch.device("cpu"):
                annotations = annotations + network.analogy(source.cpu())
        if window := network.settings.attention_window:
            positions = torch.arange(source.shape[1]) / window
            self.positions = positions.flip(0) if network.is_right_to_left else positions
        for layer in network.encoder:
            annotations, (final_hidden, _) = layer(annotations)
        annotations = functional.layer_norm(annotations, annotations.shape[2:])
        self.initial_cell = network.bridge(torch.cat([*final_hidden], 1))
        self.keys = network.keys(annotations).mT * network.attention_scale
        self.values = network.values(annotations)

    def build_initial_state(self, beam_size):
        """Return the LSTM's state, the attention window's center, and the upper LSTM's state."""
        cell = self.initial_cell.repeat_interleave(beam_size, 0)[None]
        state = cell.tanh(), cell, torch.zeros_like(cell[..., :1])
        if self.network.upper is None:
            return state
        return *state, *cell.new_zeros(2, 1, cell.shape[1], self.network.upper.hidden_size)

    def compute_readout(self, tokens, state, batch_indices):
        network, (center, *upper_state) = self.network, state[2:]
        hidden, lstm_state = network.decoder(network.embed_target(tokens.flatten(0, 1)), state[:2])
        hidden = hidden.reshape(len(tokens), -1, hidden.shape[2])
        energies = hidden @ self.keys[batch_indices]
        if window := network.settings.attention_window:
            attentions = []
            for step_energies in energies.view(-1, tokens.shape[2], len(self.positions)).unbind(1):
                attentions.append(
                    (step_energies - (self.positions - center[0]).square()).softmax(1)
                )
                center = (attentions[-1] @ self.positions + 1 / window)[None, :, None]
            attention = torch.stack(attentions, 1).view(*hidden.shape[:2], -1)
        else:
            attention = energies.softmax(2)
        readout = network.readout(hidden) + attention @ self.values[batch_indices]
        if upper_state:
            readout = readout.view(-1, tokens.shape[2], readout.shape[2])
            upper_output, upper_state = network.upper(readout, tuple(upper_state))
            readout = readout + upper_output
        return functional.gelu(readout), (*lstm_state, center, *upper_state)


class DenseAbRNNDecoder(DenseDecoder):
    def __init__(self, network, source):
        super().__init__(network, source)
        self.annotations = network.embed_source(source)
        for layer in network.encoder:
            self.annotations = layer(self.annotations)[0]
        backward_state = self.annotations[:, 0, network.settings.encoder_size :]
        self.initial_hidden = network.bridge(backward_state).tanh()
        self.keys = network.keys(self.annotations)

    def build_initial_state(self, beam_size):
        return (self.initial_hidden.repeat_interleave(beam_size, 0)[None],)

    def compute_readout(self, tokens, state, batch_indices):
        network, hidden, readout_inputs = self.network, state[0][0], []
        keys, annotations = self.keys[batch_indices][:, None], self.annotations[batch_indices]
        for embedded_token in network.embed_target(tokens.flatten(0, 1)).unbind(1):
            query = network.query(hidden).view(*tokens.shape[:2], 1, -1)
            attention = network.energy((keys + query).tanh_())[..., 0].softmax(2)
            cell_input = torch.cat([embedded_token, (attention @ annotations).flatten(0, 1)], 1)
            hidden = network.decoder(cell_input, hidden)
            readout_inputs.append(torch.cat([cell_input, hidden], 1))
        maxout_pieces = network.readout(torch.stack(readout_inputs, 1)).chunk(2, 2)
        return torch.maximum(*maxout_pieces), (hidden[None],)


def reverse_targets(targets):
    """Reverse each target, and keep its padding at the end."""
    indices = torch.arange(targets.shape[2])
    reversed_indices = (targets != EOS_ID).sum(2, keepdim=True) - 1 - indices
    return targets.gather(2, torch.where(reversed_indices >= 0, reversed_indices, indices))


def decode_batch(networks, source, options, max_length):
    """Return each source's best target under the sum of both directions' scores."""
    decoder_type = {"lstm": DenseLSTMDecoder, "abrnn": DenseAbRNNDecoder}[
        networks[0].settings.network
    ]
    l2r, r2l = (decoder_type(network, source) for network in networks)
    l2r_hypotheses, l2r_scores = l2r.run_beam_search(options, max_length)
    r2l_hypotheses, r2l_scores = r2l.run_beam_search(options, max_length)
    hypotheses = torch.cat([l2r_hypotheses, reverse_targets(r2l_hypotheses)], 1)
    # Beams are sorted, so the columns that are pruned for every source come last.
    total_scores = torch.cat([l2r_scores, r2l_scores], 1)
    for decoder, beam, scores in (
        (r2l, l2r_hypotheses, total_scores[:, : options.beam_size]),
        (l2r, r2l_hypotheses, total_scores[:, options.beam_size :]),
    ):
        width = int(scores.isfinite().sum(1).max())
        scores[:, :width] += decoder.score_targets(reverse_targets(beam[:, :width]))
    return hypotheses[torch.arange(len(source)), total_scores.argmax(1)]


@torch.inference_mode()
def run_dense_union_search(task, networks, texts, batch_size=64, prune=0.0):
    """Decode `texts` with a beam size of 12. `networks` must be on PyTorch's default device."""
    source_ids = {text: task.source.encode_source(text).ids for text in texts}
    options, outputs = SearchOptions("union", prune=prune), {}

    def get_length(text):
        return len(source_ids[text])

    for length, equal_length_texts in groupby(sorted(texts, key=get_length), get_length):
        max_length = int(task.limits.output_ratio * length + task.limits.output_extra)
        for batch in batched(equal_length_texts, batch_size, strict=False):
            source = torch.tensor([source_ids[text] for text in batch])
            targets = decode_batch(networks, source, options, max_length).cpu().numpy()
            outputs.update(zip(batch, task.target.decode_batch(targets), strict=True))
    return [outputs[text] for text in texts]
