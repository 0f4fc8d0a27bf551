import pytest

from agree_decode.runtime import load
from agree_decode.runtime.engine import session
from agree_decode.runtime.errors import DeviceError

CPU_PROVIDERS = ["CPUExecutionProvider"]


def raise_cudnn_error(*_, **__):
    raise RuntimeError("NOT_IMPLEMENTED : cuDNN is unavailable")


@pytest.mark.parametrize(
    ("mock_options", "message"),
    [
        ({"has_gpu": False}, "no NVIDIA driver"),
        ({"providers": CPU_PROVIDERS}, "CPU build .* uninstall both"),
        ({"providers": [*CPU_PROVIDERS, "CUDAExecutionProvider"]}, r"missing.*\[cuda\]"),
        ({"create_session": raise_cudnn_error}, r"\[cuda\] extra.*cuDNN"),
    ],
)
def test_cuda_device_error_has_reason_and_hint(mock_cuda, capfd, mock_options, message):
    mock_cuda(**mock_options)
    with pytest.raises(DeviceError, match=message):
        load(device="cuda")
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("has_gpu", "warning_count", "reason"), [(False, 0, "no NVIDIA"), (True, 1, "CPU build")]
)
def test_auto_device_warns_once_only_for_unusable_gpu(
    mock_cuda, caplog, has_gpu, warning_count, reason
):
    mock_cuda(has_gpu, CPU_PROVIDERS)
    placements = [load().placement for _ in range(2)]
    assert str(placements[0]) == "cpu"
    assert len(caplog.records) == warning_count
    assert reason in placements[0].reason


def test_auto_device_falls_back_to_cpu_when_kernel_check_fails(mock_cuda, monkeypatch):
    def raise_kernel_error(*_):
        raise RuntimeError("no kernel image is available for execution on the device")

    mock_cuda()
    monkeypatch.setattr(session.InferenceSession, "run", raise_kernel_error)
    placement = load().placement
    assert str(placement) == "cpu"
    assert "no kernel image" in placement.reason
