"""The `SearchBackend` that keeps a batch on the device."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from agree_decode.runtime.agreement.device_search.beam import DeviceBeamSearch
from agree_decode.runtime.agreement.device_search.forced import score_forced_tokens
from agree_decode.runtime.arrays import FloatArray, IntArray, build_token_reversal_index
from agree_decode.runtime.engine.graph import Allocate, Input
from agree_decode.runtime.engine.replicas import GraphsByRole
from agree_decode.runtime.search.protocol import BeamOutput, BeamRequest


class DeviceBackend:
    """One direction's encoded batch. Unlike the trie, it shares no states between calls."""

    stops_early = False

    def __init__(
        self,
        graphs: GraphsByRole,
        encoder_inputs: Mapping[str, Input],
        *,
        top_k: int,
        max_nodes_per_chunk: int,
        is_r2l: bool,
    ) -> None:
        self._graphs, self._top_k, self._is_r2l = graphs, top_k, is_r2l
        self.max_nodes_per_chunk = max_nodes_per_chunk
        encoder = graphs["encoder"]
        self._encoder_outputs = encoder.create_binding().run(
            {**encoder_inputs, "listed": np.array([top_k])},
            dict.fromkeys(encoder.outputs, Allocate.ON_DEVICE),
        )

    def run_beam_search(self, request: BeamRequest) -> BeamOutput:
        return DeviceBeamSearch(self._graphs, self._encoder_outputs, self._top_k, request).run()

    def score_sequences(
        self, batch_indices: IntArray, tokens: IntArray, min_scores: FloatArray | None = None
    ) -> FloatArray:
        if not len(tokens):
            return np.zeros(tokens.shape, np.float32)
        decoding_order = build_token_reversal_index(tokens) if self._is_r2l else np.s_[:, :]
        return score_forced_tokens(
            self._graphs, self._encoder_outputs, batch_indices, tokens[decoding_order]
        )[decoding_order]

    def rollback_on_exit(self) -> AbstractContextManager[None]:
        return nullcontext()
