import pytest
import torch
from support.synthetic_data import TINY_SCORER_SETTINGS

from agree_decode.runtime.bundle.scorer_manifest import ScorerTask
from agree_decode.train.networks import scorer

TASK = ScorerTask(
    context="none",
    direction="l2r",
    source_words=[],
    target_words=[f"t{index}" for index in range(18)],
    class_starts=[0, 1, 2, 4, 7, 12],
    rare_words=5,
    log_length_ratio=[0.0, 0.0],
    closing_tokens=[],
)


@pytest.mark.parametrize(("max_group_size", "group_count"), [(7, 3), (8192, 1)])
def test_class_groups_match_separate_classes(monkeypatch, max_group_size, group_count):
    torch.manual_seed(0)
    network = scorer.BilingualRNN(TINY_SCORER_SETTINGS, TASK)
    targets = torch.randint(20, (9, 7))
    target_mask = torch.rand(9, 7) < 0.8

    def compute_scores_and_gradients():
        log_probs = network(targets, torch.zeros(()), target_mask)
        parameters = [network.output.weight, network.target_embedding.weight]
        return log_probs, torch.autograd.grad(log_probs.sum(), parameters)

    expected = compute_scores_and_gradients()
    monkeypatch.setitem(scorer._MAX_GROUP_SIZE_BY_DEVICE_TYPE, "cpu", max_group_size)
    torch.testing.assert_close(compute_scores_and_gradients(), expected)
    assert len(scorer._compute_group_bounds(TASK.class_bounds, max_group_size)) == group_count + 1
