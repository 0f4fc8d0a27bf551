"""Training of agreement models and scorers, in PyTorch."""
