"""Lexicons: words with known targets, which are looked up instead of decoded."""
