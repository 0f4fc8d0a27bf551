"""The built-in bundles and lexicons, one directory each."""

# Each bundle's language, phone set and test WER, as recipes/builtin_models.py wrote them.
DESCRIPTION_FILENAME = "description.json"
