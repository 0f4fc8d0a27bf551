"""Print docs/python.md from the signatures and docstrings of the public names."""

import dataclasses
import inspect
from annotationlib import Format

import griffe

import agree_decode

INTRODUCTION = """\
# Python reference

Every name on this page is in the top level of `agree_decode`, and is imported on first use. Only
`train`, `train_scorer` and `export` need PyTorch. The commands call these functions, and a keyword
has the name of the command's option. Passing a string or a data frame where a list is expected
raises `TypeError`.

`make reference` generates this page from the docstrings.
"""
PRESET_DESCRIPTIONS = {
    "PRESETS": "The `Settings` of each preset of `train`, by name",
    "SCORER_PRESETS": "The `ScorerSettings` of each preset of `train_scorer`, by name",
}


def get_signature(function):
    """Return the signature as a caller writes it: no annotations, and no `self`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return inspect.Signature(parameters)


def parse_docstring(value):
    return griffe.Docstring(inspect.getdoc(value) or "").parse("google", warnings=False)


def list_public_members(cls):
    """Return the public methods and properties that `cls` defines itself and documents."""
    return {
        name: getattr(cls, name)
        for name, member in vars(cls).items()
        if not name.startswith("_")
        and (inspect.isroutine(member) or isinstance(member, property))
        and inspect.getdoc(member)
        and name not in getattr(cls, "_fields", ())
    }


def join_lines(text):
    return " ".join(text.split())


def format_docstring(value):
    for section in parse_docstring(value):
        match section.kind.value:
            case "text":
                yield section.value
            case "parameters" | "attributes":
                yield "\n".join(f"- `{x.name}`: {join_lines(x.description)}" for x in section.value)
            case "returns" | "yields":
                description = " ".join(join_lines(x.description) for x in section.value)
                yield f"**{section.kind.value.capitalize()}:** {description}"
            case "raises":
                errors = (f"`{x.annotation}`: {join_lines(x.description)}" for x in section.value)
                yield "**Raises:** " + " ".join(errors)
            case kind:
                raise ValueError(f"the docstring of {value!r} has an unsupported {kind} section")


def format_entry(name, value, level):
    yield f"{'#' * level} `{name}`"
    if name in PRESET_DESCRIPTIONS:
        yield f"{PRESET_DESCRIPTIONS[name]}: {', '.join(f'`{key}`' for key in value)}."
        return
    value = getattr(value, "__wrapped__", value)
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    has_arguments = any(section.kind.value == "parameters" for section in parse_docstring(value))
    if inspect.isroutine(value) or (has_arguments and not is_record):
        yield f"```text\n{name.rpartition('.')[2]}{get_signature(value).format(max_width=90)}\n```"
    yield from format_docstring(value)
    if inspect.isclass(value):
        for member_name, member in list_public_members(value).items():
            yield from format_entry(f"{name}.{member_name}", member, level + 1)


def get_section_title(value):
    if callable(value) and not inspect.isclass(value):
        return "Functions"
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    return "Errors" if is_error else "Classes and presets"


def generate_reference():
    paragraphs = [INTRODUCTION.rstrip()]
    for title in ("Functions", "Classes and presets", "Errors"):
        paragraphs.append(f"## {title}")
        for name in dir(agree_decode):
            if get_section_title(value := getattr(agree_decode, name)) == title:
                paragraphs.extend(format_entry(name, value, level=3))
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    print(generate_reference())
