"""`pretrained:DIRECTORY` or `pretrained:NAME[@REVISION]`: a Hugging Face model in ONNX.

A causal language model is scored over a prefix trie, and a translation model in padded batches.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from agree_decode.runtime.arrays import FloatArray, IntArray, pad_sequences
from agree_decode.runtime.datatypes.device import Device, DeviceOptions
from agree_decode.runtime.datatypes.nbest import NBest, iterate_windows
from agree_decode.runtime.engine.base_model import GraphCache
from agree_decode.runtime.engine.batching import Batcher
from agree_decode.runtime.engine.devices import DeviceSelector
from agree_decode.runtime.engine.graph import Allocate, Graph
from agree_decode.runtime.engine.replicas import GraphsByRole, ReplicaPool
from agree_decode.runtime.errors import BundleError
from agree_decode.runtime.reranking.features.pretrained_files import (
    CAUSAL_FILENAMES,
    TRANSLATION_FILENAMES,
    find_graph_paths,
    locate_model,
    read_config,
    validate_model_type,
)
from agree_decode.runtime.reranking.features.pretrained_text import PretrainedTokenizer
from agree_decode.runtime.search.trie import Trie

PAST_PREFIX, PRESENT_PREFIX = "past_key_values.", "present."
_WINDOW_CANDIDATE_COUNT = 256
_DEFAULT_MAX_POSITIONS = 1024
_MAX_TOKENS_PER_CHARACTER = 4  # one for each UTF-8 byte
_MAX_ADDED_TOKEN_COUNT = 4


class TokenPair(NamedTuple):
    source: list[int]
    target: list[int]  # every token that is scored, including EOS


class _PretrainedModel(ABC):
    reads_source: ClassVar[bool]
    _max_batch_tokens: ClassVar[int]
    _input_names: ClassVar[Mapping[str, set[str]]]  # those that each role's graph may have
    _required_config_keys: ClassVar[Sequence[str]]

    def __init__(
        self, name: str, directory: Path, paths: Mapping[str, Path], device_options: DeviceOptions
    ) -> None:
        self._name, self._config = name, read_config(directory)
        validate_model_type(name, self._config.get("model_type", ""))
        for key in self._required_config_keys:
            if key not in self._config:
                raise BundleError(f"{name}: config.json has no {key}")
        self._eos_id = int(np.ravel(self._config["eos_token_id"])[0])
        self._max_positions: int = self._config.get(
            "max_position_embeddings", self._config.get("n_positions", _DEFAULT_MAX_POSITIONS)
        )
        self._tokenizer = PretrainedTokenizer(directory / "tokenizer.json")
        decoder_files = paths["decoder"].parent.glob(f"{paths['decoder'].name}*")
        self._parameter_count = sum(path.stat().st_size for path in decoder_files) // 4
        self._device_selector = DeviceSelector(device_options.device, paths["decoder"])
        self._batcher = Batcher(device_options, self._device_selector.device_count)
        threads = self._batcher.threads_per_worker
        self._graph_cache: GraphCache[None, ReplicaPool] = GraphCache(
            lambda _, devices: ReplicaPool(paths, devices, threads)
        )
        devices = self._device_selector.select_devices(0)
        self._validate_graphs(self._graph_cache.get_graphs(None, devices).graphs)

    def score_lists(self, lists: Iterable[NBest]) -> Iterator[list[float]]:
        for window in iterate_windows(lists, _WINDOW_CANDIDATE_COUNT):
            pairs: list[TokenPair] = []
            lengths: list[int] = []
            for nbest_list in window:
                list_pairs = self.encode_list(nbest_list)
                if overlong_pair := self._find_overlong_pair(list_pairs):
                    raise nbest_list.error(*overlong_pair)
                pairs += list_pairs
                # Equal lengths keep a list's hypotheses adjacent in the batches.
                max_length = max((len(pair.target) for pair in list_pairs), default=0)
                lengths += [max_length] * len(list_pairs)
            devices = self._device_selector.select_devices(sum(lengths) * self._parameter_count)
            score_batch = partial(self._score_batch, devices)
            scores = iter(
                self._batcher.map_batches(score_batch, pairs, lengths, self._max_batch_tokens)
            )
            for nbest_list in window:
                yield list(islice(scores, len(nbest_list.candidates)))

    def get_length_error(self, nbest_list: NBest) -> str | None:
        texts = [nbest_list.source if self.reads_source else "", *nbest_list.texts]
        max_token_count = _MAX_TOKENS_PER_CHARACTER * max(map(len, texts)) + _MAX_ADDED_TOKEN_COUNT
        if max_token_count <= self._max_positions:
            return None
        overlong_pair = self._find_overlong_pair(self.encode_list(nbest_list))
        return overlong_pair[1] if overlong_pair else None

    @abstractmethod
    def encode_list(self, nbest_list: NBest) -> list[TokenPair]:
        """Return the token ids of the source and of each candidate."""

    @abstractmethod
    def _score_pairs(self, graphs: GraphsByRole, pairs: Sequence[TokenPair]) -> list[float]:
        """Return the log-probability of each target."""

    def _score_batch(self, devices: tuple[Device, ...], pairs: list[TokenPair]) -> list[float]:
        with self._graph_cache.get_graphs(None, devices).acquire_graphs() as graphs:
            return self._score_pairs(graphs, pairs)

    def _find_overlong_pair(self, pairs: Sequence[TokenPair]) -> tuple[int, str] | None:
        """Return the index of the first pair that exceeds the model's positions, and the reason."""
        for index, pair in enumerate(pairs):
            for side, tokens in zip(("source", "hypothesis"), pair, strict=True):
                if len(tokens) > self._max_positions:
                    return index, (
                        f"the {side} has {len(tokens)} tokens, including special ones, but "
                        f"{self._name} accepts at most {self._max_positions}"
                    )
        return None

    def _validate_graphs(self, graphs: GraphsByRole) -> None:
        for role, graph in graphs.items():
            output_name = "logits" if role == "decoder" else "last_hidden_state"
            if output_name not in graph.outputs:
                raise self._make_graph_error(f"its {role} has no output {output_name}")
            known_names = self._input_names[role]
            if not self.reads_source:
                known_names = known_names | _map_cache_names(graph).keys()
            if unknown_names := graph.inputs.keys() - known_names:
                raise self._make_graph_error(
                    f"its {role} has the unsupported input {min(unknown_names)}"
                )
        if not self.reads_source and not _map_cache_names(graphs["decoder"]):
            raise self._make_graph_error("it has no past_key_values inputs")

    def _make_graph_error(self, reason: str) -> BundleError:
        return BundleError(
            f"{self._name}: {reason}: convert the original model with `agree-decode convert`"
        )


class CausalModel(_PretrainedModel):
    """log p(hypothesis) under a decoder-only model with a key-value cache."""

    feature_name = "LM"
    reads_source = False
    _max_batch_tokens = 8192
    _input_names: ClassVar = {"decoder": {"input_ids", "attention_mask", "position_ids"}}
    _required_config_keys = ("eos_token_id",)

    @property
    def start_id(self) -> int:
        return int(self._config.get("bos_token_id", self._eos_id))

    def encode_list(self, nbest_list: NBest) -> list[TokenPair]:
        return [
            TokenPair([], [*self._tokenizer.encode(text, add_special_tokens=False), self._eos_id])
            for text in nbest_list.texts
        ]

    def _score_pairs(self, graphs: GraphsByRole, pairs: Sequence[TokenPair]) -> list[float]:
        """Score one trie level at a time. A level's nodes are the rows of its cache."""
        graph, cache_names = graphs["decoder"], _map_cache_names(graphs["decoder"])
        lengths = np.array([len(pair.target) for pair in pairs])
        tokens = pad_sequences([pair.target for pair in pairs], lengths.max())
        input_tokens = np.column_stack([np.full(len(tokens), self.start_id), tokens])
        # The outputs of the previous level, initially an empty cache: [1, heads, 0, head_size].
        outputs: dict[str, Any] = {}
        for past_name, present_name in cache_names.items():
            spec = graph.inputs[past_name]
            outputs[present_name] = np.zeros((1, spec.shape[1], 0, spec.shape[3]), spec.dtype)
        requested_outputs = dict.fromkeys(["logits", *outputs], Allocate.ON_HOST)

        def expand_nodes(step: int, parent_nodes: IntArray, next_tokens: IntArray) -> IntArray:
            node_count = len(next_tokens)
            inputs = {
                "input_ids": next_tokens[:, None],
                "attention_mask": np.ones((node_count, step + 1), np.int64),
                "position_ids": np.full((node_count, 1), step),
            }
            for past_name, present_name in cache_names.items():
                inputs[past_name] = outputs[present_name][parent_nodes]
            outputs.update(graph.create_binding().run(inputs, requested_outputs))
            return np.arange(node_count)

        nodes = np.zeros(len(tokens), np.int64)
        scores = np.zeros(len(tokens))
        for step in range(tokens.shape[1]):
            active_rows = np.flatnonzero(lengths > step)
            nodes[active_rows] = Trie().get_children(
                nodes[active_rows], input_tokens[active_rows, step], partial(expand_nodes, step)
            )
            scores[active_rows] += compute_token_log_probs(
                outputs["logits"][:, 0], nodes[active_rows], tokens[active_rows, step]
            )
        return list(scores)


class TranslationModel(_PretrainedModel):
    """log p(hypothesis | source) under an encoder-decoder model."""

    feature_name = "Translation"
    reads_source = True
    _max_batch_tokens = 512
    _input_names: ClassVar = {
        "encoder": {"input_ids", "attention_mask"},
        "decoder": {"input_ids", "encoder_hidden_states", "encoder_attention_mask"},
    }
    _required_config_keys = ("eos_token_id", "decoder_start_token_id")

    def encode_list(self, nbest_list: NBest) -> list[TokenPair]:
        source = self._tokenizer.encode(nbest_list.source, add_special_tokens=True)
        return [
            TokenPair(source or [self._eos_id], self._encode_target(text))
            for text in nbest_list.texts
        ]

    def _encode_target(self, text: str) -> list[int]:
        """Return the labels of `text` in training, such as BART's `<s> ... </s>`."""
        tokens = self._tokenizer.encode(text, add_special_tokens=True)
        if tokens[-1:] != [self._eos_id]:
            tokens.append(self._eos_id)
        first_token = self._config.get("forced_bos_token_id", tokens[0])
        return tokens if tokens[0] == first_token else [first_token, *tokens]

    def _score_pairs(self, graphs: GraphsByRole, pairs: Sequence[TokenPair]) -> list[float]:
        start_id, scores = self._config["decoder_start_token_id"], []
        for source, source_pairs in groupby(pairs, lambda pair: pair.source):
            targets = [pair.target for pair in source_pairs]
            source_ids = np.array([source])
            encoder_inputs = {"input_ids": source_ids, "attention_mask": np.ones_like(source_ids)}
            encoder_states = _compute_output(graphs["encoder"], "last_hidden_state", encoder_inputs)
            previous_tokens = [[start_id, *target[:-1]] for target in targets]
            decoder_inputs = {
                "input_ids": pad_sequences(previous_tokens, max(map(len, targets))),
                "encoder_hidden_states": encoder_states.repeat(len(targets), axis=0),
                "encoder_attention_mask": np.ones((len(targets), len(source)), np.int64),
            }
            batch_logits = _compute_output(graphs["decoder"], "logits", decoder_inputs)
            for logits, target in zip(batch_logits, targets, strict=True):
                log_probs = compute_token_log_probs(
                    logits[: len(target)], np.arange(len(target)), np.array(target)
                )
                scores.append(float(log_probs.sum()))
        return scores


def compute_token_log_probs(logits: FloatArray, rows: IntArray, tokens: IntArray) -> FloatArray:
    """Return `log_softmax(logits)[rows, tokens]`, with only one temporary the size of `logits`."""
    shifted_logits = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float32)
    token_logits = shifted_logits[rows, tokens]
    log_normalizers = np.log(np.exp(shifted_logits, out=shifted_logits).sum(axis=1))
    log_probs: FloatArray = token_logits - log_normalizers[rows]
    return log_probs


def create_feature(name: str, device_options: DeviceOptions) -> CausalModel | TranslationModel:
    """Open the model in the directory `name`, or download it if there is no such directory."""
    directory = locate_model(name)
    if paths := find_graph_paths(directory, TRANSLATION_FILENAMES):
        return TranslationModel(name, directory, paths, device_options)
    if paths := find_graph_paths(directory, CAUSAL_FILENAMES):
        return CausalModel(name, directory, paths, device_options)
    raise BundleError(
        f"{name} has no ONNX model: run `agree-decode convert {name} --output DIRECTORY`, "
        "and use pretrained:DIRECTORY"
    )


def _map_cache_names(graph: Graph) -> dict[str, str]:
    """Map each key-value input of `graph` to the output that provides its next value."""
    return {
        name: present_name
        for name in graph.inputs
        if name.startswith(PAST_PREFIX)
        and (present_name := PRESENT_PREFIX + name.removeprefix(PAST_PREFIX)) in graph.outputs
    }


def _compute_output(graph: Graph, output_name: str, inputs: Mapping[str, Any]) -> Any:
    return graph.create_binding().run(inputs, {output_name: Allocate.ON_HOST})[output_name]
