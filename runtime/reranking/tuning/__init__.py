"""Optimization of feature weights for a corpus metric."""
