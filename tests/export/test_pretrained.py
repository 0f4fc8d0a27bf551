"""These tests need the `convert` extra, and build tiny models with random weights."""

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from agree_decode import AgreeDecodeError, Candidate, NBest, load_feature

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

VOCABULARY = ["<s>", "<pad>", "</s>", "<unk>", "A", "man", "runs", "."]
BART_SIZES = {
    "d_model": 8,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 8 for side in ("encoder", "decoder")},
}


def save_model(directory, model_class, config):
    import torch
    from tokenizers.processors import TemplateProcessing

    torch.manual_seed(0)
    model = model_class.from_config(config).eval()
    model.save_pretrained(directory)
    token_to_id = {token: token_id for token_id, token in enumerate(VOCABULARY)}
    backend = Tokenizer(models.WordLevel(token_to_id, "<unk>"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = TemplateProcessing("<s> $A </s>", None, [("<s>", 0), ("</s>", 2)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    tokenizer.save_pretrained(directory)
    return model, tokenizer


@pytest.mark.parametrize("model_type", ["llama", "bart"])
def test_convert_pretrained_matches_loss_of_transformers(tmp_path, model_type):
    from agree_decode.export.pretrained import convert_pretrained

    model_class, sizes = transformers.AutoModelForSeq2SeqLM, BART_SIZES | {"init_std": 0.5}
    if model_type == "llama":
        model_class = transformers.AutoModelForCausalLM
        sizes = {"hidden_size": 8, "intermediate_size": 8, "initializer_range": 0.5}
        sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "bos_token_id": 0}
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(VOCABULARY), **sizes)
    model, tokenizer = save_model(tmp_path / "original", model_class, config)
    convert_pretrained(str(tmp_path / "original"), tmp_path / "onnx")

    labels = tokenizer("A man runs.", return_tensors="pt").input_ids
    source = tokenizer("man", return_tensors="pt").input_ids if model_type == "bart" else labels
    token_count = labels.numel() - (model_type == "llama")
    expected = -model(input_ids=source, labels=labels).loss.item() * token_count
    feature = load_feature(f"pretrained:{tmp_path / 'onnx'}")
    (scores,) = feature.score_lists([NBest("man", [Candidate("A man runs .")])])
    assert scores == pytest.approx([expected], abs=1e-3)
    with pytest.raises(AgreeDecodeError, match="new or empty directory"):
        convert_pretrained(str(tmp_path / "original"), tmp_path / "original")
