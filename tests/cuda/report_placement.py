"""Prints one JSON report per bundle: its node placement, and its host-device transfers.

Run it under the CUDA stand-in, whose kernels are no-ops, so that output values are undefined.
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime as ort
from stand_in.counters import count_calls

from agree_decode.runtime.agreement.device_search.beam import DeviceBeamSearch
from agree_decode.runtime.agreement.device_search.paths import SEARCH_GRAPH_PATHS
from agree_decode.runtime.agreement.graphs import GraphDecoder, load_analogies, start_backends
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.direction import DIRECTIONS
from agree_decode.runtime.loading import load_model_or_scorer
from agree_decode.runtime.scorer.inputs import EncodedNBest
from agree_decode.runtime.search.protocol import NO_FORCED_TOKEN
from agree_decode.runtime.search.search_space import SearchSpace

ROW_COUNT = 100
TOP_K = 3
STEP_COUNT = 12  # enough to reallocate the state buffers


def iterate_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from iterate_nodes(attribute.g)


def inspect_placement(graph_path):
    """Return the nodes that the CUDA provider leaves on the CPU, and the copies that it inserts."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # The assignment record omits Memcpy nodes, which only the optimized model shows.
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "optimized.onnx"))
        providers = ["CUDAExecutionProvider"]
        session = ort.InferenceSession(graph_path, options, providers, enable_fallback=0)
        optimized_nodes = list(iterate_nodes(onnx.load(options.optimized_model_filepath).graph))
    cpu_nodes = [
        f"{node.op_type} {node.name}"
        for partition in session.get_provider_graph_assignment_info()
        if partition.ep_name not in providers
        for node in partition.get_nodes()
    ]
    return cpu_nodes, [node.name for node in optimized_nodes if node.op_type.startswith("Memcpy")]


def find_misplaced_nodes(graph_path):
    """Return the copy nodes, and the CPU nodes with inputs other than shapes and constants."""
    graph = onnx.load(graph_path).graph
    shape_values, shape_nodes = {initializer.name for initializer in graph.initializer}, set()
    for node in graph.node:
        if node.op_type == "Shape" or shape_values.issuperset(node.input):
            shape_values.update(node.output)
            shape_nodes.add(f"{node.op_type} {node.name}")
    cpu_nodes, copy_nodes = inspect_placement(graph_path)
    return copy_nodes + [node for node in cpu_nodes if node not in shape_nodes]


def create_decoder(model, direction):
    bundle, devices = model.bundle, model.placement.devices
    return GraphDecoder(bundle, direction, devices, threads=1, analogies=load_analogies(bundle))


def measure_decoder_steps(model):
    """Return the counters of step-by-step decoding, and the size of its outputs in bytes."""
    decoder = create_decoder(model, "l2r")
    rows, output_bytes = np.arange(ROW_COUNT), 0
    with count_calls() as counts, decoder.start(np.full((ROW_COUNT, 4), 2), TOP_K) as state:
        for step in range(STEP_COUNT):
            scores, tokens = state.step(rows + step * ROW_COUNT, rows % 2, rows)
            output_bytes += scores.nbytes
            if tokens is not None:
                output_bytes += tokens.nbytes + state.lookup_scores(rows, rows).nbytes
    return counts, output_bytes


def measure_scorer(scorer):
    """Return the counters of scoring one n-best list, and the size of its outputs in bytes."""
    targets = [[2 + row % 10, 2 + row // 10, *[2] * 12] for row in range(ROW_COUNT)]
    scorer.token_scores([EncodedNBest([2], [[2]], [None])])  # opens the sessions
    with count_calls() as counts:
        scorer.token_scores([EncodedNBest([2, 3, 4], targets, [[(0, 0)]] * ROW_COUNT)])
    return counts, np.float32().nbytes * ROW_COUNT * (len(targets[0]) + 1)


def measure_greedy_search(model):
    """Return [download count, synchronization count] of greedy decoding for 5 and for 15 steps."""
    decoders = [create_decoder(model, direction) for direction in DIRECTIONS]
    encoder_inputs, measurements = decoders[0].build_encoder_inputs(np.full((ROW_COUNT, 8), 2)), []
    for step_count in (5, 5, 15):  # the first iteration opens the sessions
        forced_tokens = np.full((ROW_COUNT, step_count), NO_FORCED_TOKEN)
        with count_calls() as counts:
            for decoder in decoders:
                with decoder.start_greedy(encoder_inputs) as decode_greedy:
                    decode_greedy(np.arange(ROW_COUNT), forced_tokens)
        measurements.append([counts.d2h, counts.syncs])
    return measurements[1:]


def measure_device_search(model):
    """Return [uploads, downloads] of a beam search and of forced decoding, for 6 and 16 steps."""
    decoders, measurements = {"l2r": create_decoder(model, "l2r")}, {}
    batch_indices = np.arange(ROW_COUNT)
    with (
        start_backends(decoders, np.full((ROW_COUNT, 4), 2), TOP_K) as backends,
        # No kernel runs, so no hypothesis would be unfinished after the first step.
        patch.object(DeviceBeamSearch, "_download_row_counts", report_full_beams),
    ):
        for step_count in (6, 6, 16):  # the first iteration opens the sessions
            max_lengths = np.full(ROW_COUNT, step_count - 1)
            with count_calls() as beam_counts:
                SearchSpace(backends, max_lengths, max_lengths).run_beam_search(0, batch_indices, 2)
            tokens = np.tile([*[2] * (step_count - 1), 0], (ROW_COUNT, 1))
            with count_calls() as forced_counts:
                backends[0].score_sequences(batch_indices, tokens)
            measurements[f"beam {step_count}"] = [beam_counts.h2d, beam_counts.d2h]
            measurements[f"forced {step_count}"] = [forced_counts.h2d, forced_counts.d2h]
    return measurements


def report_full_beams(search, download_row_counts=DeviceBeamSearch._download_row_counts):
    return [2 * ROW_COUNT for _ in download_row_counts(search)]


def count_extra_streams(model):
    """Return the number of streams that eight threads open after one has run every graph."""

    def decode_and_score(_):
        for search in ("exact", "union"):
            model.decode(["blorf", "snarp"], search=search, max_frontier=8)
        model.score([("blorf", "B L AO R F")])

    decode_and_score(0)
    with count_calls() as counts, ThreadPoolExecutor(8) as executor:
        list(executor.map(decode_and_score, range(24)))
    return counts.streams


def build_report(bundle_name):
    model = load_model_or_scorer(bundle_name, DeviceOptions("auto", threads=1))
    report = {"device": str(model.placement)}
    if report["device"] == "cpu":
        return report
    paths = map(model.bundle.get_path, model.bundle.manifest.files)
    report["misplaced_nodes"] = [
        node for path in paths if path.suffix == ".onnx" for node in find_misplaced_nodes(path)
    ]
    if bundle_name.startswith("g2p"):
        report["greedy_search"] = measure_greedy_search(model)
        report["device_search"] = measure_device_search(model)
        report["extra_streams"] = count_extra_streams(
            load_model_or_scorer(bundle_name, DeviceOptions("cuda", threads=1))
        )
        for path in SEARCH_GRAPH_PATHS.values():
            report["misplaced_nodes"] += find_misplaced_nodes(path)
    # A shortlist's shapes depend on tensor values, which the stand-in does not compute.
    elif not bundle_name.endswith("shortlist"):
        is_scorer = model.bundle.manifest.KIND == "scorer"
        counts, output_bytes = measure_scorer(model) if is_scorer else measure_decoder_steps(model)
        report |= {
            "kernel_launches": counts.launches,
            "uploaded_bytes": counts.h2d_bytes,
            "downloaded_bytes": counts.d2h_bytes,
            "output_bytes": output_bytes,
        }
        if not is_scorer:
            report["device_search"] = measure_device_search(model)
    return report


if __name__ == "__main__":
    for bundle_name in sys.argv[1:]:
        print(json.dumps(build_report(bundle_name)))
