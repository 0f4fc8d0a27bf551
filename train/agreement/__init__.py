"""Training of agreement models."""

from agree_decode.train.agreement.run import train

__all__ = ["train"]
