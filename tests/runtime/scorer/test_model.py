import math
import random

import numpy as np
import pytest
from support.scorer_variants import ATTENTION_OVERRIDES, PAPER_OVERRIDES

from agree_decode.runtime import Candidate, NBest, load, load_feature, load_scorer
from agree_decode.runtime.engine.graph import Binding
from agree_decode.runtime.errors import BundleError, InputError
from agree_decode.runtime.formats.corpus import Segment
from agree_decode.runtime.scorer import graphs, model
from agree_decode.runtime.text.vocabulary import EOS_ID, UNK_ID

pytestmark = pytest.mark.slow  # each test trains a scorer, unless an earlier test has cached it

SOURCE = "s1 s2 s3 s2 new ."
SIGMOID_PAPER_OVERRIDES = {**PAPER_OVERRIDES, "cell": "sigmoid", "backpropagation_steps": 3}


def open_run(run_directory):
    from agree_decode.train.scorer.run import ScorerRun

    return ScorerRun.open(run_directory)


def encode_pair(task, source, target, links=None):
    from agree_decode.train.scorer.data import encode_segment

    return encode_segment(task, Segment(source.split(), target.split(), links))


def compute_training_score(run, member, passages):
    """Return the total log-probability of `passages`, as the training objective computes it."""
    from agree_decode.train.scorer.data import score_passages

    return score_passages(run.load_best_network(member), run.tables, passages).sum().item()


def compute_reference_score(run, source, candidate, state=None):
    """Apply the bilingual RNN paper's equations token by token. Return the score and the state."""
    import torch

    task, settings = run.task, run.settings
    network = run.load_best_network(run.members[0]).requires_grad_(False)
    source_ids = [task.source_vocabulary.token_to_id.get(word, UNK_ID) for word in source.split()]
    steps = [
        (
            task.target_vocabulary.token_to_id.get(word, UNK_ID),
            {source_ids[i] for i, j in candidate.alignment if j == position},
        )
        for position, word in enumerate(candidate.text.split())
    ]
    if task.direction == "r2l":
        steps.reverse()
    source_embeddings = network.source_embedding.weight
    score, previous_token, previous_aligned_ids = 0.0, EOS_ID, set()
    for token, aligned_ids in [*steps, (EOS_ID, set())]:
        bag = set(source_ids)
        if task.context == "less-one" and aligned_ids:
            bag -= aligned_ids | previous_aligned_ids
        if token == EOS_ID and task.empties_bag:
            bag = set()
        context = 0
        if task.context == "topics":
            (posteriors,) = run.tables.compute_topic_posteriors(np.array([source_ids]))
            context = torch.tensor(posteriors) @ source_embeddings
        elif task.context != "none" and bag:
            context = source_embeddings[list(bag)].mean(0)

        inputs = network.target_embedding.weight[previous_token]
        if settings.context_at == "input":
            inputs = inputs + context
        if settings.cell == "lstm":
            (hidden,), state = network.recurrent(inputs[None], state)
        else:
            hidden = (inputs if state is None else inputs + network.recurrent(state)).sigmoid()
            if settings.centred:
                hidden = hidden - 0.5
            state = hidden
        if settings.context_at == "output" and task.context != "none":
            hidden = hidden + torch.nn.functional.gelu(network.source_readout(hidden) + context)

        class_index = task.token_classes[token]
        start, stop = task.class_bounds[class_index : class_index + 2]
        score += network.class_output(hidden).log_softmax(0)[class_index].item()
        score += network.output(hidden)[start:stop].log_softmax(0)[token - start].item()
        if token == UNK_ID:
            score -= math.log(task.rare_words)
        previous_token, previous_aligned_ids = token, aligned_ids
    return score, state


def make_random_candidates(candidate_count, seed=0):
    """Use a small vocabulary, so that many candidates share a prefix but not its alignment."""
    generator = random.Random(seed)
    candidates = []
    for _ in range(candidate_count):
        words = generator.choices(["t1", "t2", "t9", "unseen"], k=generator.randint(0, 5))
        possible_links = [(i, j) for i in range(6) for j in range(len(words))]
        links = [link for link in possible_links if generator.random() < 0.2]
        candidates.append(Candidate(" ".join(words), alignment=links))
    return candidates


@pytest.mark.parametrize(
    "overrides",
    [
        {"context": "none"},
        {"context": "bow"},
        {"context": "topics"},
        {"context": "less-one"},
        {"context": "less-one", "direction": "r2l"},
        {"context": "less-one", "cell": "sigmoid", "centred": True},
        {"context": "less-one", **SIGMOID_PAPER_OVERRIDES},
        {"context": "less-one", **PAPER_OVERRIDES},
        {"context": "bow", **PAPER_OVERRIDES},
    ],
    ids=str,
)
def test_score_lists_matches_pytorch_reference(train_tiny_scorer, overrides, monkeypatch):
    run = open_run(train_tiny_scorer(**overrides))
    candidates = make_random_candidates(80)
    lists = [NBest(SOURCE, candidates), NBest("s4", []), NBest("s7 s1 s1 s5 s6 .", candidates[:9])]
    expected_by_list = [
        [
            compute_reference_score(run, nbest_list.source, candidate)[0]
            for candidate in nbest_list.candidates
        ]
        for nbest_list in lists
    ]
    for max_batch_tokens in (model._MAX_BATCH_TOKENS, 50):
        monkeypatch.setattr(model, "_MAX_BATCH_TOKENS", max_batch_tokens)
        actual_by_list = load_scorer(run.directory).score_lists(lists)
        for actual, expected in zip(actual_by_list, expected_by_list, strict=True):
            assert actual[:, 0] == pytest.approx(expected, abs=1e-3)


def test_less_one_aligns_candidates_without_alignment(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(context="less-one"))
    alignments = (None, [(2, 0), (0, 1), (5, 3)], [])
    candidates = [Candidate("t3 t1 t9 .", alignment=alignment) for alignment in alignments]
    (scores,) = scorer.score_lists([NBest(SOURCE, candidates)])
    assert scores[0] == pytest.approx(scores[1])
    assert scores[0] != pytest.approx(scores[2], abs=0.01)


@pytest.mark.parametrize("overrides", [{}, SIGMOID_PAPER_OVERRIDES], ids=["lstm", "sigmoid"])
def test_score_lists_carries_state_through_document(train_tiny_scorer, overrides, monkeypatch):
    monkeypatch.setattr(graphs, "_COMPACTION_THRESHOLD_ROWS", 9)
    run = open_run(train_tiny_scorer(context="less-one", **overrides))
    lists = [
        NBest(SOURCE, make_random_candidates(5, seed), document)
        for seed, document in enumerate("aaaaabb")
    ]
    state, first_best_scores = None, []
    for list_index, scores in enumerate(load_scorer(run.directory).score_lists(lists)):
        if list_index == 5:  # the first list of document "b"
            state = None
        results = [
            compute_reference_score(run, SOURCE, candidate, state)
            for candidate in lists[list_index].candidates
        ]
        assert scores[:, 0] == pytest.approx([score for score, _ in results], abs=1e-3)
        _, state = results[0]
        first_best_scores.append(scores[0, 0])

    encoded_pairs = [
        encode_pair(run.task, SOURCE, candidate.text, candidate.alignment)
        for candidate in (nbest_list.candidates[0] for nbest_list in lists)
    ]
    passages = [encoded_pairs[:5], encoded_pairs[5:]]
    training_score = compute_training_score(run, run.members[0], passages)
    assert training_score == pytest.approx(sum(first_best_scores), abs=1e-3)


@pytest.mark.parametrize(("overrides", "expects_leak"), [({}, False), (PAPER_OVERRIDES, True)])
def test_less_one_link_affects_later_tokens_only_with_context_at_input(
    train_tiny_scorer, overrides, expects_leak
):
    scorer = load_scorer(train_tiny_scorer(context="less-one", **overrides))
    # The alignments differ only in the link of the first target word.
    scores, changed_scores = (
        scorer.token_scores([encode_pair(scorer.task, SOURCE, "t1 t2 t3", links)])[0]
        for links in ([(0, 0), (1, 1), (2, 2)], [(5, 0), (1, 1), (2, 2)])
    )
    differences = abs(scores - changed_scores)
    assert differences[0] > 1e-3
    assert (differences[2:].max() > 1e-4) == expects_leak


def test_bag_of_words_prefers_translation_of_source(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(context="bow"))
    correct_score, incorrect_score = scorer.score("s1 s2 .", ["t1 t2 .", "t7 t8 ."])
    assert correct_score > incorrect_score + 3


def test_load_rejects_scorer_bundle(train_tiny_scorer):
    with pytest.raises(BundleError, match="kind scorer"):
        load(train_tiny_scorer(context="less-one"))


def test_scorer_rejects_out_of_range_link_and_overlong_hypothesis(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(context="less-one"))
    with pytest.raises(InputError, match="0-3 is out of range"):
        list(scorer.score_lists([NBest("s1", [Candidate("t1", alignment=[(0, 3)])])]))
    with pytest.raises(InputError, match="at most 1000 words"):
        scorer.score("s1", ["t1 " * 1001])


def test_attention_scores_match_pytorch_in_both_directions(train_tiny_scorer):
    run = open_run(train_tiny_scorer(**ATTENTION_OVERRIDES))
    texts = ["t1 t2 t3 .", "t2 t1 t3 .", "t1 t2 .", ""]
    lists = [NBest(source, list(map(Candidate, texts))) for source in ("s1 s2 s3 .", "s9", "")]
    scores_by_list = load_scorer(run.directory).score_lists(lists)
    for nbest_list, scores in zip(lists, scores_by_list, strict=True):
        encoded_pairs = [encode_pair(run.task, nbest_list.source, text) for text in texts]
        for actual, member in zip(scores.T, run.members, strict=True):
            expected = [compute_training_score(run, member, [[pair]]) for pair in encoded_pairs]
            assert actual == pytest.approx(expected, abs=1e-3)


def test_attention_penalizes_reordered_and_missing_words(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(**ATTENTION_OVERRIDES))
    texts = ["t1 t2 t3 .", "t2 t1 t3 .", "t1 t2 .", ""]
    correct_score, *incorrect_scores = scorer.score("s1 s2 s3 .", texts)
    assert correct_score > max(incorrect_scores) + 1


def test_attention_splits_unknown_source_word_and_truncates_subwords(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(**ATTENTION_OVERRIDES))
    prefix_ids = scorer.task.encode_source(["s1"])
    assert scorer.task.encode_source(["s1."])[: len(prefix_ids)] == prefix_ids
    assert len(scorer.task.encode_source(["s1" * 50_000])) == 1000
    assert math.isfinite(scorer.score("s1" * 50_000, ["t1 ."])[0])


def test_score_lists_does_not_pad_short_sources_to_longest(train_tiny_scorer, monkeypatch):
    scorer = load_scorer(train_tiny_scorer(**ATTENTION_OVERRIDES), threads=1)
    lists = [NBest(source, [Candidate("t1")]) for source in ["s1 " * 900, *["s1"] * 3000]]
    encode_sources = graphs.ScorerState.encode_sources
    input_sizes = []

    def record_input_size(self, features):
        input_sizes.append(features.size)
        encode_sources(self, features)

    monkeypatch.setattr(graphs.ScorerState, "encode_sources", record_input_size)
    scores = list(scorer.score_lists(lists))
    assert max(input_sizes) < 10_000
    assert scores[-1].mean() == pytest.approx(scorer.score("s1", ["t1"])[0], abs=1e-4)


def test_score_lists_calls_output_graph_once_per_direction(train_tiny_scorer, monkeypatch):
    scorer = load_scorer(train_tiny_scorer(context="less-one"), threads=1)
    run_graph, requested_outputs = Binding.run, []

    def record_outputs(binding, inputs, outputs):
        requested_outputs.extend(outputs)
        return run_graph(binding, inputs, outputs)

    monkeypatch.setattr(Binding, "run", record_outputs)
    texts = [f"t{index} ." for index in range(12)]
    expected = scorer.score(SOURCE, texts)
    assert requested_outputs.count("scores") == 1
    monkeypatch.setattr(graphs, "_MAX_OUTPUT_COST_PER_RUN", 1000)
    monkeypatch.setattr(graphs, "_MAX_ROWS_PER_RUN", 5)
    assert scorer.score(SOURCE, texts) == pytest.approx(expected, abs=1e-5)
    assert requested_outputs.count("scores") > 3


def test_score_splits_words_at_ascii_white_space_only(train_tiny_scorer):
    scorer = load_scorer(train_tiny_scorer(context="less-one"))
    scores = scorer.score(SOURCE, ["t1 t2", " t1\t t2  ", "new", "t1\xa0t2", "\n", "", "\t"])
    assert scores[0] == scores[1] != scores[2] == scores[3] == scores[4] != scores[5] == scores[6]


def test_scorer_reports_unknown_tokens_and_overlong_lists(train_tiny_scorer):
    run_directory = train_tiny_scorer(context="less-one")
    scorer, inverse = load_scorer(run_directory), load_feature(f"inverse:{run_directory}")
    assert scorer.find_unknown_tokens("s1 t1 t1", "source") == (["t1", "t1"], 3)
    assert inverse.find_unknown_tokens("s1 t1 t1", "source") == (["s1"], 3)
    assert scorer.get_length_error(NBest("s1 " * 1000, [Candidate("t1")])) is None
    overlong_list = NBest("s1 " * 1001, [Candidate("t1")])
    assert "source has 1001 words" in scorer.get_length_error(overlong_list)
    assert "swapped, the source has 1 words" in inverse.get_length_error(overlong_list)
