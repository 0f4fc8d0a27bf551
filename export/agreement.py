"""Exports agreement runs as one ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from agree_decode.export.graphs.shortlist import Shortlist
from agree_decode.export.graphs.step import build_direction_graphs
from agree_decode.export.networks.base import MAX_SMALL_VOCABULARY_SIZE
from agree_decode.export.search_defaults import tune_search_defaults
from agree_decode.export.staging import StagingArea
from agree_decode.export.verification import ReferenceEnsemble, verify_graphs
from agree_decode.runtime.agreement.model import Model
from agree_decode.runtime.bundle.agreement_manifest import (
    AgreementManifest,
    Task,
    serialize_tokenizer,
)
from agree_decode.runtime.bundle.directory import Bundle, list_builtin_lexicons
from agree_decode.runtime.bundle.manifest import Member, Precision
from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.direction import DIRECTIONS, Direction
from agree_decode.runtime.errors import ExportError
from agree_decode.runtime.formats.corpus import Pair
from agree_decode.runtime.lexicon.bundled import serialize_lexicon
from agree_decode.runtime.lexicon.user import Lexicon, LexiconLike, open_lexicons
from agree_decode.runtime.text.sentences import are_single_sentences
from agree_decode.runtime.text.stress import drop_stress
from agree_decode.train.agreement.data import encode_pairs
from agree_decode.train.agreement.run import AgreementRun
from agree_decode.train.networks import Network

_MAX_VERIFICATION_EXAMPLES = 500


def export_ensemble(
    runs: Sequence[AgreementRun],
    staging_area: StagingArea,
    precision: Precision,
    *,
    lexicon: LexiconLike | None,
    shortlist_pairs: Sequence[Pair] | None,
    threads: int | None,
) -> float:
    """Stage, verify and install the bundle. Return the largest score difference from PyTorch."""
    settings, dev_pairs = runs[0].settings, runs[0].dev
    _validate_same_tokenizers(runs)
    is_builtin_lexicon = isinstance(lexicon, str) and lexicon in list_builtin_lexicons()
    user_lexicons = [] if is_builtin_lexicon else open_lexicons(lexicon)
    task = _complete_task(runs[0].task, dev_pairs, user_lexicons)
    _validate_output_layer_options(task, precision, has_shortlist=shortlist_pairs is not None)
    shortlist = None
    if shortlist_pairs is not None:
        shortlist = Shortlist.from_examples(task, encode_pairs(task, shortlist_pairs, "shortlist"))
    trained_directions = {member.direction for run in runs for member in run.members}
    directions = [direction for direction in DIRECTIONS if direction in trained_directions]
    if len(directions) > 1:  # possibly from one run for each direction
        settings = replace(settings, direction="both")
    ensembles = [
        ReferenceEnsemble(direction, _load_networks(runs, direction), shortlist, precision)
        for direction in directions
    ]

    _add_analogies(runs, staging_area)
    for ensemble in ensembles:
        for role, graph in build_direction_graphs(ensemble.networks, shortlist, precision):
            staging_area.add_graph(f"{ensemble.direction}.{role}", graph)
    members = tuple(
        Member(ensemble.direction, network.settings.network, network.parameter_count)
        for ensemble in ensembles
        for network in ensemble.networks
    )
    manifest = AgreementManifest(
        members, staging_area.files, precision, task, settings.get_search_defaults()
    )

    bundle = Bundle(staging_area.directory, manifest)
    stride = 1 + len(dev_pairs) // _MAX_VERIFICATION_EXAMPLES
    examples = encode_pairs(task, dev_pairs[::stride], "dev")
    max_difference = max(verify_graphs(bundle, ensemble, examples) for ensemble in ensembles)

    if settings.tune_on != "none":
        model = Model(bundle, DeviceOptions("cpu", threads))
        defaults = tune_search_defaults(model, dev_pairs, settings.tune_on, settings.max_minutes)
        manifest = replace(manifest, defaults=defaults)
    if isinstance(lexicon, str) and is_builtin_lexicon:
        _validate_builtin_lexicon_phones(lexicon, task)
        manifest = replace(manifest, ready_lexicon=lexicon)
    elif user_lexicons:
        staging_area.add_file("lexicon", serialize_lexicon(user_lexicons[0].table(task)), ".tsv")
    staging_area.install_bundle(manifest)
    return max_difference


def _complete_task(task: Task, dev_pairs: Sequence[Pair], lexicons: Sequence[Lexicon]) -> Task:
    """Add the fields that are derived from the dev set, which every run stores."""
    sources, targets = zip(*dev_pairs, strict=True)
    target = task.target
    if target.rules.spellings is None:  # the run predates the field
        texts = chain(targets, *(lexicon.targets for lexicon in lexicons))
        target = replace(target, rules=target.rules.learn_spellings(texts))
    if not task.reads_single_words:
        return replace(task, target=target, single_sentences=are_single_sentences(sources))
    held_out_symbols = {symbol for text in targets for symbol in target.encode(text).unknown}
    return replace(
        task,
        target=target,
        single_sentences=False,
        held_out_symbols=tuple(sorted(held_out_symbols)),
    )


def _load_networks(runs: Sequence[AgreementRun], direction: Direction) -> list[Network]:
    return [
        run.load_best_network(member)
        for run in runs
        for member in run.members
        if member.direction == direction
    ]


def _add_analogies(runs: Sequence[AgreementRun], staging_area: StagingArea) -> None:
    serialized_indices = {run.analogies.to_bytes() for run in runs if run.analogies}
    if len(serialized_indices) > 1:
        raise ExportError(
            "the runs have different analogy indices: runs that use analogies must have the same "
            "training data and the same `analogies` setting"
        )
    if serialized_indices:
        staging_area.add_file("analogies", serialized_indices.pop(), ".npz")


def _validate_same_tokenizers(runs: Sequence[AgreementRun]) -> None:
    first_run = runs[0]
    for run in runs[1:]:
        for side in ("source", "target"):
            # Spellings do not affect token ids, and older runs have none.
            expected, actual = (
                serialize_tokenizer(getattr(task, side)) | {"spellings": None}
                for task in (first_run.task, run.task)
            )
            if actual != expected:
                raise ExportError(
                    f"{first_run.directory} and {run.directory} have different {side} vocabularies "
                    "or text rules: the members of an ensemble must be trained on the same data"
                )


def _validate_output_layer_options(
    task: Task, precision: Precision, *, has_shortlist: bool
) -> None:
    is_int8 = precision == "int8"
    if has_shortlist and is_int8:
        raise ExportError("shortlist (--shortlist) and int8=True (--int8) are mutually exclusive")
    vocabulary_size = len(task.target.vocabulary)
    if (has_shortlist or is_int8) and vocabulary_size <= MAX_SMALL_VOCABULARY_SIZE:
        option = "int8=True (--int8)" if is_int8 else "shortlist (--shortlist)"
        raise ExportError(
            f"{option} requires over {MAX_SMALL_VOCABULARY_SIZE} target symbols, "
            f"but the model has {vocabulary_size}"
        )


def _validate_builtin_lexicon_phones(name: str, task: Task) -> None:
    lines = list_builtin_lexicons()[name].read_text("utf-8").splitlines()
    lexicon_phones = {phone for line in lines for phone in line.rpartition("\t")[2].split()}
    model_phones = set(map(drop_stress, task.target.vocabulary.symbols))
    if missing_phones := set(map(drop_stress, lexicon_phones)) - model_phones:
        raise ExportError(
            f"lexicon={name!r} has phones that are not in the model's target vocabulary, "
            f"such as {min(missing_phones)!r}"
        )
