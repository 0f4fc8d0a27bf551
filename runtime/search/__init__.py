"""Beam search and agreement search, independent of onnxruntime."""
