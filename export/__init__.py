"""Export of training runs to ONNX bundles."""
