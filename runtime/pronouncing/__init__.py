"""Text-to-phones front end for English, built on the public `Model`."""
