"""Exports a scorer run as a bundle, and verifies it against PyTorch."""

from collections.abc import Iterator, Sequence

from agree_decode.export.graph_builder import GraphBuilder
from agree_decode.export.networks.scorer import AttentionScorerWriter, ScorerWriter
from agree_decode.export.staging import StagingArea
from agree_decode.export.verification import validate_differences
from agree_decode.runtime.bundle.directory import Bundle
from agree_decode.runtime.bundle.manifest import Member, Precision
from agree_decode.runtime.bundle.scorer_manifest import ScorerManifest
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.scorer.model import Scorer
from agree_decode.train.networks.scorer import BilingualRNN
from agree_decode.train.scorer.data import encode_segment, score_passages
from agree_decode.train.scorer.run import ScorerRun


def export_scorer(run: ScorerRun, staging_area: StagingArea, precision: Precision) -> float:
    """Stage, verify and install the bundle. Return the largest score difference from PyTorch."""
    networks = {member.direction: run.load_best_network(member) for member in run.members}
    for direction, network in networks.items():
        for role, graph in _build_graphs(network, precision):
            staging_area.add_graph(run.task.get_role_prefix(direction) + role, graph)
    staging_area.add_file("tables", run.tables.to_bytes(), ".npz")
    members = tuple(
        Member(direction, run.settings.cell, network.parameter_count)
        for direction, network in networks.items()
    )
    manifest = ScorerManifest(members, staging_area.files, precision, run.task)

    scorer = Scorer(Bundle(staging_area.directory, manifest), DeviceOptions("cpu", threads=1))
    differences = _compute_differences(scorer, run, list(networks.values()))
    max_difference = validate_differences(differences, "the scorer's graphs", precision)
    staging_area.install_bundle(manifest)
    return max_difference


def _build_graphs(
    network: BilingualRNN, precision: Precision
) -> Iterator[tuple[str, GraphBuilder]]:
    """Yield the role and graph of each of the network's three graphs."""
    writer_class = AttentionScorerWriter if network.attention else ScorerWriter
    writer = writer_class(network, "1")
    for role, write_graph in (
        ("encoder", writer.write_encoder),
        ("step", writer.write_step),
        ("output", writer.write_output_layer),
    ):
        graph = GraphBuilder(precision=precision)
        write_graph(graph)
        yield role, graph


def _compute_differences(
    scorer: Scorer, run: ScorerRun, networks: Sequence[BilingualRNN]
) -> list[float]:
    """Compare token scores with PyTorch's, for a batch of one sample and a batch of all samples."""
    samples = [encode_segment(run.task, segment) for segment in run.samples]
    differences = []
    for direction_index, network in enumerate(networks):
        for batch in (samples[:1], samples):
            batch_scores = scorer.token_scores(batch, direction_index)
            for sample, actual in zip(batch, batch_scores, strict=True):
                expected = score_passages(network, run.tables, [[sample]]).numpy()
                differences.append(abs(actual[: len(expected)] - expected).max())
    return differences
