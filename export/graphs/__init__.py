"""The encoder, step and greedy graphs of one direction."""
