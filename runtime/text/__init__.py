"""Text normalization, tokenization and vocabularies."""
