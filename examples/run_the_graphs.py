"""Greedy left-to-right decoding with only onnxruntime, as a reference for other languages.

    python examples/run_the_graphs.py BUNDLE tomato

It follows docs/bundles.md, for a model from characters to phones or words.
"""

import json
import math
import os
import sys
import unicodedata
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

EOS_ID, UNK_ID, FIRST_SYMBOL_ID = 0, 1, 2
KEY_BITS, KEY_LENGTH_BITS = 60, 4  # a key packs letters, then the number of further letters
CONTEXT_SHAPE = (10, 4, 3, 5)
CONTEXTS_PER_ANCHOR = 1 + math.prod(CONTEXT_SHAPE)  # context 0 means no match


def run_graph(session, tensors):
    """Run `session` on the entries of `tensors` that it declares as inputs."""
    inputs = {info.name: tensors[info.name] for info in session.get_inputs()}
    output_names = [info.name for info in session.get_outputs()]
    return dict(zip(output_names, session.run(None, inputs), strict=True))


def build_analogy_inputs(arrays, source_ids):
    """Compute the encoder's two analogy inputs, for one letter and one neighbor at a time."""
    reach, letters_per_key = int(arrays["reach"]), arrays["labels"].shape[2]
    labels, contexts = np.zeros((2, 1, len(source_ids), 2, 2 * reach), np.int32)
    letter_bits = KEY_BITS // letters_per_key
    shifts = [KEY_LENGTH_BITS + letter_bits * index for index in reversed(range(letters_per_key))]

    def unpack_key(key):
        return [(int(key) >> shift) & ((1 << letter_bits) - 1) for shift in shifts]

    # Anchor 0 matches words from their first letter, and anchor 1 from their last.
    for anchor, word in enumerate((source_ids, source_ids[::-1])):
        labels[..., anchor, :] = anchor * len(arrays["chunks"])
        contexts[..., anchor, :] = anchor * CONTEXTS_PER_ANCHOR
        sorted_keys, prefix = arrays["keys"][anchor], word[:letters_per_key]
        key = sum(token << shift for token, shift in zip(prefix, shifts, strict=False))
        key = np.uint64(key + min(len(word) - len(prefix), (1 << KEY_LENGTH_BITS) - 1))
        left, right = sorted_keys.searchsorted(key), sorted_keys.searchsorted(key, "right")
        neighbor_rows = [*range(left - 1, left - 1 - reach, -1), *range(right, right + reach)]
        for column, row in enumerate(neighbor_rows):
            neighbor = unpack_key(sorted_keys[row]) if 0 <= row < len(sorted_keys) else []
            match_length = sum(
                prefix[:length] == neighbor[:length] for length in range(1, len(prefix) + 1)
            )
            for position in range(match_length):
                context = (
                    match_length - 1,
                    int(arrays["lengths"][anchor, row]) - match_length,
                    (len(word) - match_length) // 2,
                    match_length - 1 - position,
                )
                index = 0, -1 - position if anchor else position, anchor, column
                contexts[index] += 1 + np.ravel_multi_index(context, CONTEXT_SHAPE, mode="clip")
                labels[index] += arrays["labels"][anchor, row, position]
    return {"analogy_labels": labels, "analogy_contexts": contexts}


def decode_word(bundle_directory, word):
    manifest = json.loads((bundle_directory / "manifest.json").read_bytes())
    source, target, limits = (manifest["task"][key] for key in ("source", "target", "limits"))
    paths = {role: bundle_directory / entry["file"] for role, entry in manifest["files"].items()}
    encoder_session = onnxruntime.InferenceSession(paths["l2r.encoder"])
    step_session = onnxruntime.InferenceSession(paths["l2r.step"])

    word = unicodedata.normalize(source["normal_form"], word)
    if source["case"] == "lower":
        word = word.lower()
    source_ids = [FIRST_SYMBOL_ID + source["symbols"].index(character) for character in word]
    inputs = {"source": np.array([source_ids]), "lengths": np.array([len(source_ids)], np.int32)}
    if "analogies" in paths:
        inputs |= build_analogy_inputs(dict(np.load(paths["analogies"])), source_ids)
    tensors = run_graph(encoder_session, inputs)

    # With one hypothesis of one source, each state has a single row, and every index is 0.
    index_names = ("parents", "parent_sources", "row_parents", "row_sources")
    tensors |= {name: np.array([0]) for name in index_names}
    max_length = math.ceil(limits["output_ratio"] * len(source_ids)) + limits["output_extra"]
    token, symbols = EOS_ID, []
    for _ in range(max_length):
        outputs = run_graph(step_session, tensors | {"tokens": np.array([token])})
        scores = outputs.pop("scores")[0]
        scores[UNK_ID] = -np.inf
        if not symbols:
            scores[EOS_ID] = -np.inf  # the output must not be empty
        if (token := scores.argmax()) == EOS_ID:
            break
        symbols.append(target["symbols"][token - FIRST_SYMBOL_ID])
        tensors |= {name.removeprefix("next."): value for name, value in outputs.items()}
    return " ".join(symbols)


if __name__ == "__main__":
    for word in sys.argv[2:]:
        print(decode_word(Path(sys.argv[1]), word))
