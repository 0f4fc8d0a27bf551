"""The rescoring baseline: PyTorch on padded batches of hypotheses that are sorted by length."""

import torch

from agree_decode.runtime.bundle.scorer_manifest import encode_words
from agree_decode.runtime.datatypes.nbest import split_words
from agree_decode.runtime.scorer.inputs import EncodedNBest, build_scorer_inputs
from agree_decode.train.scorer.run import ScorerRun


class PaddedScorer:
    """Batches and aligns `nbest_lists`, which are (source, hypotheses) pairs, in advance."""

    def __init__(self, run_directory, nbest_lists, device, max_batch_rows):
        run = ScorerRun.open(run_directory)
        self.network, task = run.load_best_network(run.members[0]).to(device), run.task
        self.batches, row_count = [], max_batch_rows
        for source, hypotheses in sorted(nbest_lists, key=lambda pair: len(pair[1][0].split())):
            source_ids = task.encode_source(split_words(source))
            targets = sorted(
                (encode_words(task.target_vocabulary, split_words(text)) for text in hypotheses),
                key=len,
            )
            for start in range(0, len(targets), max_batch_rows):
                chunk = targets[start : start + max_batch_rows]
                if row_count + len(chunk) > max_batch_rows:
                    self.batches.append([])
                    row_count = 0
                self.batches[-1].append(EncodedNBest(source_ids, chunk, [None] * len(chunk)))
                row_count += len(chunk)
        self.inputs = [build_scorer_inputs(task, run.tables, batch) for batch in self.batches]
        self.token_count = sum(int(batch_inputs.lengths.sum()) for batch_inputs in self.inputs)

    @torch.inference_mode()
    def compute_total_score(self):
        total, device = 0, self.network.device
        for batch_inputs in self.inputs:
            features, batch_indices, targets, lengths, removed_tokens, scales = (
                torch.tensor(array, device=device) for array in batch_inputs
            )
            batch_indices = batch_indices[:, None].expand_as(targets)  # [rows, steps]
            contexts = self.network.compute_contexts(
                features, batch_indices, removed_tokens, scales
            )
            target_mask = torch.arange(targets.shape[1], device=device) < lengths[:, None]
            total += self.network(targets, contexts, target_mask).sum().item()
        return total
