"""Mixed precision, on the CPU."""

from dataclasses import replace

import pytest
import torch
from support.synthetic_data import NETWORK_OVERRIDES, TINY_SETTINGS, make_lexicon

from agree_decode.runtime.errors import OptionError
from agree_decode.train.agreement.run import train
from agree_decode.train.devices import HALF_PRECISION_DTYPES
from agree_decode.train.loop.checkpoint import Checkpoint
from agree_decode.train.loop.optimizers import Optimizers
from agree_decode.train.networks import build_network


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network_name", "half_dtype"),
    [("afrnn", torch.float16), ("abrnn", torch.float16), ("lstm", torch.bfloat16)],
)
def test_mixed_precision_loss_is_close_to_float32(tmp_path, monkeypatch, network_name, half_dtype):
    if half_dtype == torch.bfloat16 and not torch.cpu.get_capabilities().get("avx512_bf16"):
        pytest.skip("this CPU does not support bfloat16")
    monkeypatch.setitem(HALF_PRECISION_DTYPES, "cpu", half_dtype)
    settings = replace(TINY_SETTINGS, min_updates=20, **NETWORK_OVERRIDES[network_name])

    def compute_final_dev_loss(**options):
        run_directory = tmp_path / str(options["mixed_precision"])
        train(run_directory, settings, make_lexicon(300), device="cpu", threads=1, **options)
        return Checkpoint.load(run_directory / "l2r-1.safetensors").progress.checks[-1].dev_loss

    float32_loss = compute_final_dev_loss(mixed_precision=False)
    mixed_loss = compute_final_dev_loss(mixed_precision=True)
    assert mixed_loss == pytest.approx(float32_loss, rel=0.05)
    assert mixed_loss != float32_loss


def test_mixed_precision_is_rejected_without_bfloat16_support(tmp_path, monkeypatch):
    def raise_unsupported(*arguments):
        raise RuntimeError("could not create a primitive descriptor")

    monkeypatch.setattr(torch.nn.LSTM, "forward", raise_unsupported)
    with pytest.raises(OptionError, match=r"mixed_precision=True \(--mixed-precision\) requires"):
        train(
            tmp_path / "run", TINY_SETTINGS, make_lexicon(300), device="cpu", mixed_precision=True
        )
    assert not (tmp_path / "run").exists()


def test_mixed_precision_overflow_leaves_weights_unchanged():
    network = build_network(TINY_SETTINGS, 5, 5)
    expected = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    loss = sum(parameter.sum() for parameter in network.parameters())
    loss = loss + 1e38 * network.output.bias.sum()
    optimizers = Optimizers(network, replace(TINY_SETTINGS, weight_decay=0.0), torch.float16)
    optimizers.step(loss, lr_factor=1)
    torch.testing.assert_close(network.state_dict(), expected, atol=0, rtol=0)
