import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from agree_decode.runtime.text.vocabulary import EOS_ID
from agree_decode.train.agreement.batches import PairBatchSampler
from agree_decode.train.agreement.corpus import Example, ExampleArrays

TOKEN_IDS = st.lists(st.integers(2, 9), min_size=1, max_size=6)
EXAMPLES = st.lists(st.builds(Example, TOKEN_IDS, TOKEN_IDS), min_size=1)


@given(EXAMPLES, st.integers(1, 9), st.integers(1, 40))
def test_batch_sampler_yields_every_example_once_per_epoch(examples, batch_size, max_tokens):
    sampler = PairBatchSampler(ExampleArrays.from_examples(examples), batch_size, max_tokens)
    batches = sampler.sample_epoch([1])
    assert sorted(np.concatenate(batches)) == list(range(len(examples)))
    assert len(batches) == len(sampler.sample_epoch([2]))
    for bucket in sampler.iter_buckets(batches[0], "r2l", torch.device("cpu")):
        row_targets = bucket.target.split(bucket.mask.sum(1).tolist())
        for row, index in enumerate(bucket.indices):
            reversed_target = examples[index].target[::-1]
            assert bucket.source[row].tolist() == examples[index].source
            assert bucket.decoder_inputs[row][bucket.mask[row]].tolist() == [
                EOS_ID,
                *reversed_target,
            ]
            assert row_targets[row].tolist() == [*reversed_target, EOS_ID]
