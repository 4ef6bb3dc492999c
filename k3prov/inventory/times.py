"""The value of --since: a time as journalctl takes it, or an age such as 10m."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from k3prov.inventory import values

# As in systemd.time(7), where m is a minute and M a month.
_UNITS = {
    "ms msec": 0.001,
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86400,
    "w week weeks": 7 * 86400,
    "M month months": 2_629_800,
    "y year years": 31_557_600,
}
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_PART = r"([0-9]{1,12}(?:\.[0-9]+)?) ?([A-Za-z]+) ?"
_AGE = re.compile(rf"-? ?((?:{_PART})+)")
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?"
    r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2}|yesterday|today|tomorrow)?[ T]?"
    r"(?P<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)? ?"
    r"(?P<zone>Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?|[a-z]+/[\w/+-]+)?",
    re.IGNORECASE,
)


def since(value: Any) -> str:
    """Time. An age such as `10m`, `1h30m` or `2 days ago`; `today` or `yesterday`; or `2026-03-01 14:30`,
    `14:30` or `@1772375400`. A time is the controller's local time, unless `Z`, `UTC`, an offset or a zone's
    name follows it."""
    text = " ".join(values.line(str(value) if isinstance(value, date) else value).split())
    with suppress(ValueError, LookupError, OSError, OverflowError):
        if re.fullmatch(r"@[0-9]{1,11}(\.[0-9]+)?", text):
            return text
        if text.lower() == "now":
            return "-0s"
        if (moment := _MOMENT.fullmatch(text)) and (moment["day"] or moment["clock"]):
            return f"@{max(_timestamp(**moment.groupdict('')), 0):.0f}"
        if age := _AGE.fullmatch(text.removesuffix(" ago")):
            parts = re.findall(_PART, age[1])
            seconds = sum(float(n) * _SECONDS[unit if unit == "M" else unit.lower()] for n, unit in parts)
            return f"-{seconds:.0f}s"
    raise ValueError(
        f"must be an age such as 10m or 2h, or a time such as today, 14:30 or 2026-03-01 14:30, not {text!r}"
    )


def _timestamp(day: str, clock: str, zone: str) -> float:
    if "/" in zone:
        now = datetime.now(ZoneInfo(zone))
    else:
        offset = "Z" if zone.isalpha() else zone
        now = datetime.now(time.fromisoformat(f"00:00{offset}").tzinfo)
    when = date.fromisoformat(day) if day[:1].isdigit() else now + timedelta(_DAYS[day.lower() or "today"])
    hour, _, rest = (clock or "0:00").partition(":")
    return datetime.combine(when, time.fromisoformat(f"{hour:0>2}:{rest}"), now.tzinfo).timestamp() // 1
