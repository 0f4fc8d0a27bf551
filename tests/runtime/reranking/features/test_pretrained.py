import json
import warnings
from unittest.mock import ANY, Mock

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from agree_decode import AgreeDecodeError, Candidate, NBest, load_feature, rescore
from agree_decode.runtime.reranking.features.pretrained_text import PretrainedTokenizer

torch = pytest.importorskip("torch")
nn = torch.nn

VOCABULARY = ["<end>", "a", "b", "c", "?"]
TEXTS = ["a b c", "a b", "a c c a", "", "b new"]
LISTS = [NBest("c a", list(map(Candidate, TEXTS))), NBest("a", []), NBest("b", [Candidate("a b")])]


class CausalAttentionModel(nn.Module):
    """One head of causal attention, with the inputs and outputs of an Optimum export."""

    def __init__(self):
        super().__init__()
        self.token_embedding = nn.Embedding(5, 8)
        self.position_embedding = nn.Embedding(9, 8)
        self.output = nn.Linear(8, 5)

    def forward(self, tokens, positions, past_keys, past_values):
        queries = (self.token_embedding(tokens) + self.position_embedding(positions))[:, None]
        keys = torch.cat([past_keys, queries], 2)
        values = torch.cat([past_values, queries.tanh()], 2)
        logits = self.output((queries @ keys.transpose(2, 3)).softmax(3) @ values)[:, 0]
        return logits, keys, values

    def compute_logits_without_cache(self, tokens):
        states = self.token_embedding(tokens) + self.position_embedding(torch.arange(len(tokens)))
        causal_mask = torch.ones(len(tokens), len(tokens)).tril().log()
        return self.output((states @ states.T + causal_mask).softmax(1) @ states.tanh())


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.token_embedding = nn.Embedding(5, 8)
        self.output = nn.Linear(8, 5)

    def forward(self, tokens, encoder_states):
        context = encoder_states.mean(1, keepdim=True)
        return self.output(self.token_embedding(tokens).cumsum(1) * context)


def export_model(path, module, inputs, output_names):
    """Write `module` to `path` as ONNX, with a tokenizer and a config in the same directory."""
    dynamic_axes = {name: {0: "batch", 2 if "key_values" in name else 1: name} for name in inputs}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            path,
            dynamo=False,
            input_names=list(inputs),
            output_names=output_names,
            dynamic_axes=dynamic_axes,
        )
    token_to_id = {token: token_id for token_id, token in enumerate(VOCABULARY)}
    tokenizer = Tokenizer(models.WordLevel(token_to_id, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(path.with_name("tokenizer.json")))
    config = {"eos_token_id": 0, "decoder_start_token_id": 0, "n_positions": 9}
    path.with_name("config.json").write_text(json.dumps(config))


def encode_text(text):
    return [VOCABULARY.index(word if word in VOCABULARY else "?") for word in text.split()]


def sum_log_probs(logits, text):
    return logits.log_softmax(1)[range(len(logits)), [*encode_text(text), 0]].sum().item()


def compute_scores(feature, lists):
    return [
        candidate.features["F"][0]
        for nbest_list in rescore(lists, {"F": feature})
        for candidate in nbest_list.candidates
    ]


def export_causal_model(directory, position_name="position_ids"):
    model = CausalAttentionModel()
    inputs = {
        "input_ids": torch.zeros(2, 1).long(),
        position_name: torch.zeros(2, 1).long(),
        "past_key_values.0.key": torch.zeros(2, 1, 3, 8),
        "past_key_values.0.value": torch.zeros(2, 1, 3, 8),
    }
    output_names = ["logits", "present.0.key", "present.0.value"]
    export_model(directory / "model.onnx", model, inputs, output_names)
    return model


def update_config(directory, filename="config.json", **values):
    config = json.loads((directory / "config.json").read_bytes())
    (directory / filename).write_text(json.dumps(config | values))


def test_causal_model_scores_match_pytorch(tmp_path):
    model = export_causal_model(tmp_path)
    expected = []
    for text in [*TEXTS, "a b"]:
        logits = model.compute_logits_without_cache(torch.tensor([0, *encode_text(text)]))
        expected.append(sum_log_probs(logits, text))

    feature = load_feature(f"pretrained:{tmp_path}")
    assert compute_scores(feature, LISTS) == pytest.approx(expected, abs=1e-4)
    small_batch_feature = load_feature(f"pretrained:{tmp_path}", batch_size=2, threads=2)
    assert compute_scores(small_batch_feature, LISTS) == pytest.approx(expected, abs=1e-4)
    assert feature.get_length_error(NBest("", [Candidate("a " * 8)])) is None
    with pytest.raises(AgreeDecodeError, match=r"hypothesis has 10 tokens.* at most 9"):
        list(feature.score_lists([NBest("", [Candidate("a " * 9)])]))
    with pytest.raises(AgreeDecodeError, match="threads must be at least 1"):
        load_feature(f"pretrained:{tmp_path}", threads=0)


def export_translation_model(directory):
    encoder, decoder = nn.Embedding(5, 8), Decoder()
    inputs = {"input_ids": torch.zeros(2, 3).long()}
    export_model(directory / "encoder_model.onnx", encoder, inputs, ["last_hidden_state"])
    inputs["encoder_hidden_states"] = torch.zeros(2, 4, 8)
    export_model(directory / "decoder_model.onnx", decoder, inputs, ["logits"])
    return encoder, decoder


@pytest.mark.parametrize("forced_text", ["", "?"])
def test_translation_model_scores_match_pytorch(tmp_path, forced_text):
    encoder, decoder = export_translation_model(tmp_path)
    if forced_text:
        update_config(tmp_path, "generation_config.json", forced_bos_token_id=4)
    expected = []
    for nbest_list in LISTS:
        encoder_states = encoder(torch.tensor([encode_text(nbest_list.source)]))
        for candidate in nbest_list.candidates:
            text = f"{forced_text} {candidate.text}"
            (logits,) = decoder(torch.tensor([[0, *encode_text(text)]]), encoder_states)
            expected.append(sum_log_probs(logits, text))

    feature = load_feature(f"pretrained:{tmp_path}")
    assert compute_scores(feature, LISTS) == pytest.approx(expected, abs=1e-4)
    assert compute_scores(feature, [NBest("a " * 10, [Candidate("a")])]) == [0]


def test_translation_model_adds_special_tokens_of_tokenizer_once(tmp_path):
    export_translation_model(tmp_path)
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_bytes())
    tokenizer["post_processor"] = {"type": "BertProcessing", "sep": ["<end>", 0], "cls": ["c", 3]}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    update_config(tmp_path, forced_bos_token_id=3)
    (pair,) = load_feature(f"pretrained:{tmp_path}").encode_list(NBest("b", [Candidate("a")]))
    assert pair == ([3, 2, 0], [3, 1, 0])


def test_tokenizer_receives_detokenized_unescaped_text(tmp_path):
    words = ["?", "It's", '"well-known",', "R&D."]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    encode = PretrainedTokenizer(tmp_path / "tokenizer.json").encode
    for text in ("It &apos;s &quot; well @-@ kno@@ wn &quot; , R&amp;D .", " ".join(words[1:])):
        assert encode(text, add_special_tokens=False) == [1, 2, 3]


def test_load_feature_reads_external_data_behind_symlinks(tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "assets"))
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    export_causal_model(snapshot)
    expected = compute_scores(load_feature(f"pretrained:{snapshot}"), LISTS)
    onnx.save(
        onnx.load(snapshot / "model.onnx"),
        snapshot / "model.onnx",
        save_as_external_data=True,
        location="model.onnx_data",
        size_threshold=100,
    )
    for index, path in enumerate(list(snapshot.iterdir())):  # the layout of the hub's cache
        blob_directory = tmp_path / "blobs" / str(index)
        blob_directory.mkdir(parents=True)
        path.symlink_to(path.rename(blob_directory / "blob"))
    assert compute_scores(load_feature(f"pretrained:{snapshot}"), LISTS) == expected


def test_load_feature_downloads_pinned_revision(tmp_path, monkeypatch):
    export_causal_model(tmp_path)
    download = Mock(return_value=str(tmp_path))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    load_feature("pretrained:owner/model@v1.2")
    download.assert_called_once_with("owner/model", revision="v1.2", allow_patterns=ANY)


def test_load_feature_names_cause_of_unusable_model(tmp_path):
    def assert_rejected(message):
        with pytest.raises(AgreeDecodeError, match=message):
            load_feature(f"pretrained:{tmp_path}")

    assert_rejected("agree-decode convert")
    export_causal_model(tmp_path, position_name="cache_position")
    assert_rejected("unsupported input cache_position")
    (tmp_path / "tokenizer.json").write_text("{")
    assert_rejected("cannot read the model's tokenizer")
    update_config(tmp_path, eos_token_id=None)
    assert_rejected("has no eos_token_id")
    update_config(tmp_path, model_type="m2m_100")
    assert_rejected("needs language tokens")
    (tmp_path / "config.json").unlink()
    assert_rejected("cannot read the model's configuration")
