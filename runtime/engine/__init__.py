"""Runs a bundle's graphs on onnxruntime."""
