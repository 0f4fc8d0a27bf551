"""Feature weights files, with one line per feature: `name= 0.1 0.2`, as in moses.ini."""

from agree_decode.runtime.datatypes.nbest import FeatureValues, FeatureWeights, get_sparse_names
from agree_decode.runtime.errors import InputError
from agree_decode.runtime.formats.files import TextFile
from agree_decode.runtime.formats.moses_features import parse_features

_WEIGHT_SECTION = "[weight]"  # the other sections of a moses.ini are skipped
SPARSE_SECTION = "[sparse]"  # the weights of features that a list may lack


def read_weights(file: TextFile) -> tuple[FeatureWeights, dict[str, str]]:
    """Return the weights and their `file:line` locations, both keyed by feature name.

    cdec's syntax, `name 0.1`, is accepted too.
    """
    weights = FeatureWeights()
    sparse_names: set[str] = set()
    weight_locations: dict[str, str] = {}
    section = _WEIGHT_SECTION
    for line_number, line in enumerate(file.lines(), 1):
        fields = line.split()
        # The name of a sparse feature may start with "[" or "#", as a header or a comment does.
        is_sparse_weight = section == SPARSE_SECTION and len(fields) > 1 and fields[0][-1] == "="
        if not is_sparse_weight:
            if line.strip().startswith("["):
                section = line.strip()
            if not fields or fields[0].startswith(("#", "[")):
                continue
        if section not in (_WEIGHT_SECTION, SPARSE_SECTION):
            continue
        if "=" not in fields[0] and not fields[0].endswith(":"):
            fields = [fields[0] + "=", *(field for field in fields[1:] if field != "=")]
        expected = "expected a feature name and its weights"
        try:
            line_weights = parse_features(" ".join(fields))
        except ValueError as error:
            raise file.make_error(line_number, f"{expected}: {error}") from error
        if not line_weights:
            raise file.make_error(line_number, expected)
        if duplicate_names := [name for name in line_weights if name in weights]:
            raise file.make_error(line_number, f"duplicate weight for {min(duplicate_names)}")
        weights |= line_weights
        if section == SPARSE_SECTION:
            sparse_names.update(line_weights)
        weight_locations |= dict.fromkeys(line_weights, f"{file}:{line_number}")
    if not weights:
        raise InputError(f"{file} has no weights")
    weights.sparse_names = frozenset(sparse_names)
    return weights, weight_locations


def format_weights(weights: FeatureValues) -> str:
    sparse_names = get_sparse_names(weights)
    dense_lines: list[str] = []
    sparse_lines = [f"{SPARSE_SECTION}\n"] if sparse_names else []
    for name, values in weights.items():
        lines = sparse_lines if name in sparse_names else dense_lines
        lines.append(f"{name}= {' '.join(map(repr, values))}\n")
    return "".join(dense_lines + sparse_lines)
