"""Model bundles: the directory, its manifest and its files."""
