"""Overrides for `train_tiny_scorer` that several test files use, so that they share its cache."""

# The architecture of the bilingual RNN paper.
PAPER_OVERRIDES = {"context_at": "input", "empties_bag": True}
ATTENTION_OVERRIDES = {
    "context": "attention",
    "direction": "both",
    "min_updates": 250,
    "source_subwords": 40,
}
