"""Rescoring of n-best lists, tuning of feature weights, and reranking."""
