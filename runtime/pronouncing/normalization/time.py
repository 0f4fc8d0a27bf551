"""Times and durations: 10:30, 7.30pm, 9 a.m., 1:02:30, 1h30m."""

import re

from agree_decode.runtime.pronouncing.normalization.number_words import (
    verbalize_cardinal,
    verbalize_year,
)
from agree_decode.runtime.pronouncing.normalization.rule import (
    DASH,
    WORD_END,
    RuleMatch,
    define_rule,
)

_MERIDIEM = rf" ?(?P<meridiem>[AaPp])(?:\. ?[Mm]{WORD_END}\.?|(?:(?<=[ap])m|(?<=[AP])M){WORD_END})"
_HOUR = r"(?:1[012]|0?[1-9])"
_DURATION_UNITS = {"h": "hour", "m": "minute", "min": "minute", "s": "second"}


@define_rule(r"\d", rf"({_HOUR})(?:[:.]?([0-5]\d)(?::([0-5]\d))?)?{_MERIDIEM}")
def _verbalize_meridiem_time(match: RuleMatch) -> str:
    minutes = verbalize_year(match[2]) if match[2].strip("0") else ""
    seconds = _verbalize_seconds(match[3])
    return f"{_verbalize_hour(match[1])} {minutes} {seconds} {match['meridiem'].upper()}M"


@define_rule(
    r"\d", rf"{_HOUR}\.[0-5]\d(?= ?{DASH} ?{_HOUR}(?:\.[0-5]\d)?{_MERIDIEM})", required_marks="."
)
def _verbalize_dotted_range_start(match: RuleMatch) -> str:
    """The 7.30 of 7.30-9pm."""
    hour, minutes = match[0].split(".")
    return f"{_verbalize_hour(hour)} {'' if minutes == '00' else verbalize_year(minutes)}"


@define_rule(
    r"\d", r"(\d\d?):([0-5]\d)(?::([0-5]\d))?(?!\d|[:,]\d{3})(\.\d{1,3}(?!\d))?", required_marks=":"
)
def _verbalize_clock_time(match: RuleMatch) -> str:
    hour, minutes, seconds, decimals = match[1], match[2], match[3], match[4]
    if minutes != "00":
        minute_words = verbalize_year(minutes)
    else:
        minute_words = "o'clock" if 0 < int(hour) <= 12 else "hundred"
    if seconds:
        return f"{_verbalize_hour(hour)} {minute_words} {_verbalize_seconds(seconds + decimals)}"
    return f"{_verbalize_hour(hour)} {minute_words} {verbalize_cardinal(decimals)}"


@define_rule(r"\d", rf"\d{{1,3}}(?:h|min|m)(?: ?\d\d?(?:min|m|s)){{1,2}}{WORD_END}")
def _verbalize_duration(match: RuleMatch) -> str:
    parts = re.findall(r"(\d+)([a-z]+)", match[0])
    return " ".join(_verbalize_amount(amount, _DURATION_UNITS[unit]) for amount, unit in parts)


def _verbalize_hour(hour: str) -> str:
    return verbalize_cardinal(str(int(hour)))


def _verbalize_seconds(seconds: str) -> str:
    return f"and {_verbalize_amount(seconds, 'second')}" if seconds.strip("0.") else ""


def _verbalize_amount(amount: str, unit: str) -> str:
    amount = amount.lstrip("0") or "0"
    return f"{verbalize_cardinal(amount)} {unit}{'' if amount == '1' else 's'}"


RULES = (
    _verbalize_meridiem_time,
    _verbalize_dotted_range_start,
    _verbalize_clock_time,
    _verbalize_duration,
)
