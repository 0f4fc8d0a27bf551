import pytest

from agree_decode.runtime.engine import devices, session


@pytest.fixture
def mock_cuda(monkeypatch):
    """A function that mocks the NVIDIA driver. CUDA sessions then run on the CPU provider."""
    real_session_type = session.Session

    def install_mocks(has_gpu=True, providers=("CUDAExecutionProvider",), create_session=None):
        def create_cpu_session(path, options, **_):
            cpu_session = real_session_type(path, options, providers=["CPUExecutionProvider"])
            cpu_session.get_providers = lambda: providers
            return cpu_session

        monkeypatch.setattr(devices, "_has_gpu", lambda: has_gpu)
        monkeypatch.setattr(session.ort, "get_available_providers", lambda: providers)
        monkeypatch.setattr(session.ort, "preload_dlls", lambda: print("output"), raising=False)
        monkeypatch.setattr(session, "Session", create_session or create_cpu_session)
        devices._warn_once.cache_clear()

    return install_mocks
