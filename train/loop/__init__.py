"""The training loop that agreement models and scorers share."""
