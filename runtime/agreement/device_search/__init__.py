"""Beam search and forced decoding whose tensors stay on the device between steps."""
