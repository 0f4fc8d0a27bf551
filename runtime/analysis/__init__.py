"""The agreement paper's analyses, for any bundle and test set."""
