"""The agreement model: a left-to-right and a right-to-left decoder."""
