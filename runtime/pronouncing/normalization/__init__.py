"""Text normalization: rewrites numbers, symbols and abbreviations as spoken words.

Each semiotic class has a module with its `RULES`. `normalizer.py` applies them to a line.
"""
