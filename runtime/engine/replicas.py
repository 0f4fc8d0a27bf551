"""A pool with one replica of a model's graphs for each device."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agree_decode.runtime.datatypes.device import Device
from agree_decode.runtime.engine.graph import Graph
from agree_decode.runtime.engine.locks import ForkSafeLock
from agree_decode.runtime.engine.state_buffers import StateBuffers

GraphsByRole = Mapping[str, Graph]  # always includes the role "step"


@dataclass
class _Replica:
    graphs: GraphsByRole
    # Buffers are reused, because newly allocated memory causes page faults.
    free_buffers: list[StateBuffers] = field(default_factory=list)
    active_batch_count: int = 0


class ReplicaPool:
    """Assigns each batch to the device with the fewest active batches. Thread-safe."""

    def __init__(self, paths: Mapping[str, Path], devices: Sequence[Device], threads: int) -> None:
        self._replicas = [
            _Replica({role: Graph(path, device, threads) for role, path in paths.items()})
            for device in devices
        ]
        self.graphs = self._replicas[0].graphs  # for inspecting inputs and outputs
        self._replica_lock = ForkSafeLock()

    @contextmanager
    def acquire_replica(self) -> Iterator[tuple[GraphsByRole, StateBuffers]]:
        """Yield a replica's graphs, and state buffers on its device for exclusive use."""
        with self._acquire_least_loaded() as replica:
            with self._replica_lock:
                buffers = replica.free_buffers.pop() if replica.free_buffers else None
            if buffers is None:
                buffers = StateBuffers(replica.graphs["step"])
            yield replica.graphs, buffers
            # Skipped after an exception, so that an out-of-memory error frees the buffers.
            replica.free_buffers.append(buffers)

    @contextmanager
    def acquire_graphs(self) -> Iterator[GraphsByRole]:
        """Yield a replica's graphs without state buffers."""
        with self._acquire_least_loaded() as replica:
            yield replica.graphs

    @contextmanager
    def _acquire_least_loaded(self) -> Iterator[_Replica]:
        with self._replica_lock:
            replica = min(self._replicas, key=lambda replica: replica.active_batch_count)
            replica.active_batch_count += 1
        try:
            yield replica
        finally:
            with self._replica_lock:
                replica.active_batch_count -= 1
