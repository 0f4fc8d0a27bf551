"""Training of scorers. The entry point is `agree_decode.train.scorer.run.train_scorer`."""
