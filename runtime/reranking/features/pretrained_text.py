"""Converts the tokenized text of an n-best list to the token ids of a Hugging Face model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from agree_decode.runtime.datatypes.nbest import merge_subwords, split_words
from agree_decode.runtime.errors import BundleError


class PretrainedTokenizer:
    """Detokenizes and unescapes text before encoding it, as the model was trained on raw text."""

    def __init__(self, path: Path) -> None:
        from sacremoses import MosesDetokenizer

        self._detokenizer = MosesDetokenizer()
        self._encode = _load_encode_function(path)

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        raw_text = self._detokenizer.detokenize(split_words(merge_subwords(text)))
        return list(self._encode(raw_text, add_special_tokens=add_special_tokens).ids)


def _load_encode_function(path: Path) -> Callable[..., Any]:
    """Load a tokenizer that neither pads nor truncates, and reads `</s>` as ordinary text."""
    from tokenizers import Tokenizer

    try:
        tokenizer: Any = Tokenizer.from_file(str(path))
    except Exception as error:  # tokenizers raises the base class
        raise BundleError(f"{path}: cannot read the model's tokenizer: {error}") from error
    if hasattr(tokenizer, "compile"):
        encode = tokenizer.compile().encode
        return partial(encode, encode_special_tokens=True, padding=None, truncation=None)
    # transformers, and therefore the `convert` extra, requires tokenizers 0.x.
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return partial(tokenizer.encode)
