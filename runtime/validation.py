"""Validation of function arguments and of the fields of settings dataclasses."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal, NoReturn, Union, get_args, get_origin

from agree_decode.runtime.errors import OptionError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_ACCEPTED_TYPES: dict[type, type] = {float: Real, int: Integral}


def validate_fields(record: DataclassInstance, **ranges: tuple[float, float]) -> None:
    """Raise `OptionError` if a field of `record` has the wrong type or is out of range.

    `ranges` maps field names to inclusive (minimum, maximum) bounds.
    """
    for field in fields(record):
        name, value = field.name, getattr(record, field.name)
        if not _has_type(value, field.type):
            raise OptionError(f"{name} must be {_describe_type(field.type)}, not {value!r}")
        if name in ranges:
            minimum, maximum = ranges[name]
            if not minimum <= value <= maximum:
                raise OptionError(
                    f"{name} must be between {minimum:g} and {maximum:g}, not {value}"
                )


def _has_type(value: object, field_type: object) -> bool:
    """Check `value` against a class, a `Literal` or a union. Any other annotation accepts it."""
    if get_origin(field_type) is Union:
        return any(_has_type(value, member) for member in get_args(field_type))
    if get_origin(field_type) is Literal:
        return value in get_args(field_type)
    if isinstance(field_type, type):
        return isinstance(value, _ACCEPTED_TYPES.get(field_type, field_type))
    return True


def _describe_type(field_type: object) -> str:
    if get_origin(field_type) is Union:
        return " or ".join(map(_describe_type, get_args(field_type)))
    if get_origin(field_type) is Literal:
        return f"one of {', '.join(get_args(field_type))}"
    return "None" if field_type is type(None) else f"of type {getattr(field_type, '__name__', '')}"


def validate_iterable[ItemT](items: Iterable[ItemT], name: str) -> Iterable[ItemT]:
    """Return `items`, or raise `TypeError` if it is a string or a data frame.

    Both are iterable, but would yield characters or column names instead of items.
    """
    if isinstance(items, str | bytes):
        raise TypeError(f"{name} must be a list, not one string")
    if hasattr(items, "columns") or hasattr(items, "column_names"):
        raise TypeError(f"{name} must be a list, not a table: pass a column, or the rows")
    return items


def validate_texts(items: Iterable[str], name: str = "the inputs") -> Iterator[str]:
    """Validate the iterable immediately, and each item lazily as a string."""
    return (
        item if isinstance(item, str) else _raise_type_error(name, index, item, "a string")
        for index, item in enumerate(validate_iterable(items, name))
    )


def validate_text_pairs(
    items: Iterable[tuple[str, str]], name: str = "pairs"
) -> Iterator[tuple[str, str]]:
    """Validate the iterable immediately, and each item lazily as a pair of strings."""
    return (
        _validate_pair(name, index, item)
        for index, item in enumerate(validate_iterable(items, name))
    )


def _validate_pair(name: str, index: int, item: Sequence[str]) -> tuple[str, str]:
    if not isinstance(item, str) and isinstance(item, Iterable):
        match tuple(item):
            case str(source), str(target):
                return source, target
    return _raise_type_error(name, index, item, "a pair of strings")


def _raise_type_error(name: str, index: int, item: object, expected: str) -> NoReturn:
    raise TypeError(f"item {index} of {name} must be {expected}, not {item!r:.60}")
