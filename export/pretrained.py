"""Converts a Hugging Face model to the ONNX files that the `pretrained:` feature reads."""

import logging
import tempfile
import warnings
from collections.abc import Mapping
from itertools import batched
from pathlib import Path
from typing import Any

import onnxscript  # noqa: F401 (PyTorch's exporter needs it: fail before the download)
import torch
import transformers
from torch import Tensor, nn

from agree_decode.runtime.datatypes.device import DeviceOptions
from agree_decode.runtime.datatypes.nbest import Candidate, NBest
from agree_decode.runtime.errors import ExportError
from agree_decode.runtime.reranking.features.pretrained import (
    PAST_PREFIX,
    PRESENT_PREFIX,
    CausalModel,
    create_feature,
)
from agree_decode.runtime.reranking.features.pretrained_files import (
    CAUSAL_FILENAMES,
    TRANSLATION_FILENAMES,
    split_revision,
    validate_model_type,
)

_OPSET_VERSION = 18
_MAX_SCORE_DIFFERENCE = 0.01  # for a whole sentence
# The lengths differ from each other and from those of the traced inputs.
_VERIFICATION_LIST = NBest(
    "Two dogs run through the snow.",
    [Candidate(text) for text in ("A man sits on a bench in the park.", "A man runs.", "Yes")],
)
_logger = logging.getLogger("agree_decode")


class _CausalStep(nn.Module):
    """One step of a language model, with its key-value cache as a flat list of tensors."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, position_ids: Tensor, *past: Tensor
    ) -> list[Tensor]:
        cache = transformers.DynamicCache()
        for layer_index, (keys, values) in enumerate(batched(past, 2, strict=True)):
            cache.update(keys, values, layer_index)
        logits = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            cache=cache,
            use_cache=True,
        ).logits
        return [
            logits,
            *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)),
        ]


class _Encoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder = model.get_encoder()

    def forward(self, input_ids: Tensor) -> Any:
        return self.encoder(input_ids=input_ids).last_hidden_state


class _Decoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, encoder_hidden_states: Tensor) -> Any:
        return self.model(
            decoder_input_ids=input_ids, encoder_outputs=(encoder_hidden_states,), use_cache=False
        ).logits


def convert_pretrained(name: str, output_directory: Path) -> None:
    """Convert a model directory or `NAME[@REVISION]`, and verify the result against transformers.

    `output_directory` must be missing or empty. It is filled only after verification.
    """
    if output_directory.exists() and (
        output_directory.is_file() or any(output_directory.iterdir())
    ):
        raise ExportError(f"{output_directory} exists: the output must be a new or empty directory")
    model, tokenizer = _load_model(name)
    output_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output_directory) as staging_name, torch.no_grad():
        directory = Path(staging_name)
        model.config.save_pretrained(directory)
        (directory / "generation_config.json").write_text(model.generation_config.to_json_string())
        tokenizer.backend_tokenizer.save(str(directory / "tokenizer.json"))
        _logger.info("converting %s", name)
        export_graphs = _export_translation if model.config.is_encoder_decoder else _export_causal
        try:
            export_graphs(model, directory)
        except Exception as error:  # the model's own code can raise anything
            reason = _format_error(error.__cause__ or error)
            raise ExportError(f"{name}: PyTorch cannot export this model: {reason}") from error
        difference = _compute_score_difference(model, tokenizer, directory)
        if not difference <= _MAX_SCORE_DIFFERENCE:
            raise ExportError(f"{name}: ONNX and transformers differ by {difference:.3g} in score")
        for path in list(directory.iterdir()):
            path.rename(output_directory / path.name)
    _logger.info(
        "wrote %s; its scores are within %.0e of transformers'", output_directory, difference
    )


def _load_model(name: str) -> tuple[Any, Any]:
    """Load the model and its tokenizer, without executing code from its repository."""
    repository, revision = split_revision(name)
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(repository, **options)
        validate_model_type(name, config.model_type)
        tokenizer = transformers.AutoTokenizer.from_pretrained(repository, **options)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ExportError(f"{name}: {type(tokenizer).__name__} has no tokenizer.json form")
        model_class: Any = transformers.AutoModelForCausalLM
        if config.is_encoder_decoder:
            model_class = transformers.AutoModelForSeq2SeqLM
        model = model_class.from_pretrained(
            repository, dtype=torch.float32, attn_implementation="eager", **options
        )
    except (OSError, ValueError) as error:
        raise ExportError(f"{name}: transformers cannot load it: {_format_error(error)}") from error
    return model.eval(), tokenizer


def _export_causal(model: Any, directory: Path) -> None:
    batch_size, past_length, length = 2, 3, 4
    prefix = torch.ones(batch_size, past_length, dtype=torch.int64)
    inputs = {
        "input_ids": torch.ones(batch_size, length, dtype=torch.int64),
        "attention_mask": torch.ones(batch_size, past_length + length, dtype=torch.int64),
        "position_ids": torch.arange(past_length, past_length + length).repeat(batch_size, 1),
    }
    output_names, past_axes = ["logits"], []
    for index, layer in enumerate(model(input_ids=prefix, use_cache=True).cache.layers):
        for part, tensor in (("key", layer.keys), ("value", layer.values)):
            inputs[f"{PAST_PREFIX}{index}.{part}"] = tensor.contiguous()
            output_names.append(f"{PRESENT_PREFIX}{index}.{part}")
            past_axes.append((0, 2))
    shapes = (*[_mark_dynamic((0, 1))] * 3, tuple(map(_mark_dynamic, past_axes)))
    path = directory / CAUSAL_FILENAMES["decoder"]
    _export_graph(_CausalStep(model), path, inputs, shapes, output_names)


def _export_translation(model: Any, directory: Path) -> None:
    encoder, source = _Encoder(model), torch.ones(2, 5, dtype=torch.int64)
    shape = _mark_dynamic((0, 1))
    path = directory / TRANSLATION_FILENAMES["encoder"]
    _export_graph(encoder, path, {"input_ids": source}, (shape,), ["last_hidden_state"])
    inputs = {"input_ids": source[:, :3].clone(), "encoder_hidden_states": encoder(source)}
    path = directory / TRANSLATION_FILENAMES["decoder"]
    _export_graph(_Decoder(model), path, inputs, (shape, shape), ["logits"])


def _mark_dynamic(axes: tuple[int, ...]) -> dict[int, Any]:
    return dict.fromkeys(axes, torch.export.Dim.DYNAMIC)


def _export_graph(
    module: nn.Module,
    path: Path,
    inputs: Mapping[str, Tensor],
    dynamic_shapes: tuple[Any, ...],
    output_names: list[str],
) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists torchvision's operators
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=dynamic_shapes,
            opset_version=_OPSET_VERSION,
            verbose=False,
        )


def _compute_score_difference(model: Any, tokenizer: Any, directory: Path) -> float:
    """Return the largest difference between the feature and transformers' own forward pass."""
    feature = create_feature(str(directory), DeviceOptions("cpu"))
    (scores,) = feature.score_lists([_VERIFICATION_LIST])
    differences = []
    for score, pair in zip(scores, feature.encode_list(_VERIFICATION_LIST), strict=True):
        labels = torch.tensor([pair.target])
        if isinstance(feature, CausalModel):
            logits = model(input_ids=torch.tensor([[feature.start_id, *pair.target[:-1]]])).logits
        else:
            source = torch.tensor([tokenizer(_VERIFICATION_LIST.source).input_ids])
            logits = model(input_ids=source, labels=labels).logits
        differences.append(logits.log_softmax(2).gather(2, labels[..., None]).sum() - score)
    return torch.stack(differences).abs().max().item()


def _format_error(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
