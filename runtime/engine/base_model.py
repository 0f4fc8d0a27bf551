"""The base of agreement models and scorers: device selection, batching and the graph cache."""

from collections.abc import Callable, Hashable
from typing import Any

from agree_decode.runtime.bundle.directory import Bundle, open_bundle
from agree_decode.runtime.bundle.manifest import BaseManifest
from agree_decode.runtime.datatypes.device import Device, DeviceOptions
from agree_decode.runtime.engine.batching import Batcher
from agree_decode.runtime.engine.devices import DeviceSelector, Placement
from agree_decode.runtime.engine.locks import ForkSafeLock


class GraphCache[KeyT: Hashable, GraphsT]:
    """Calls `create_graphs(key, devices)` once for each distinct pair of arguments. Thread-safe."""

    def __init__(self, create_graphs: Callable[[KeyT, tuple[Device, ...]], GraphsT]) -> None:
        self._create_graphs = create_graphs
        self._graphs: dict[tuple[KeyT, tuple[Device, ...]], GraphsT] = {}
        self._lock = ForkSafeLock()

    def get_graphs(self, key: KeyT, devices: tuple[Device, ...]) -> GraphsT:
        with self._lock:
            if (key, devices) not in self._graphs:
                self._graphs[key, devices] = self._create_graphs(key, devices)
            return self._graphs[key, devices]


class BaseModel[ManifestT: BaseManifest]:
    """A bundle with its device options. Subclasses keep this constructor signature for pickling."""

    def __init__(self, bundle: Bundle[ManifestT], device_options: DeviceOptions) -> None:
        self.bundle = bundle
        self._device_options = device_options
        encoder_role = next(role for role in bundle.manifest.files if role.endswith("encoder"))
        self._device_selector = DeviceSelector(
            device_options.device,
            bundle.get_path(encoder_role),
            is_int8=bundle.manifest.precision == "int8",
        )
        self._batcher = Batcher(device_options, self._device_selector.device_count)

    @property
    def placement(self) -> Placement:
        """The devices for large jobs. With "auto", the first access initializes CUDA."""
        return self._device_selector.placement

    def select_devices(self, token_count: int) -> tuple[Device, ...]:
        """Select the devices for one job.

        With `device="auto"`, small jobs run on the CPU. Large jobs do too, until their cumulative
        cost exceeds that of initializing CUDA.

        Args:
            token_count: The estimated number of tokens that the networks process in the job.

        Returns:
            The CPU, or the devices of `placement`.
        """
        parameter_count = sum(member.parameters for member in self.bundle.manifest.members)
        return self._device_selector.select_devices(token_count * parameter_count)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by reference: the receiving process reopens the bundle on its local devices."""
        manifest_type = type(self.bundle.manifest)
        return _reload_model, (type(self), self.bundle.name, manifest_type, self._device_options)


def _reload_model(
    model_type: type[BaseModel[Any]],
    bundle_name: str,
    manifest_type: type[BaseManifest],
    device_options: DeviceOptions,
) -> BaseModel[Any]:
    return model_type(open_bundle(bundle_name, manifest_type), device_options)
