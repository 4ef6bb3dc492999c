import time

import pytest

from k3prov.agent.journal import epoch_of
from k3prov.inventory.times import since

NOON = 1772366400  # 2026-03-01 12:00 UTC


@pytest.fixture(autouse=True)
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        *[("10m", 600), ("2h", 7200), ("2H", 7200), ("1h30m", 5400), ("1h 30min", 5400), ("1.5h", 5400)],
        *[("-10min", 600), ("10 minutes ago", 600), ("3d", 259200), ("1M", 2629800), ("now", 0)],
    ],
)
def test_an_age_counts_from_the_hosts_own_time(typed, seconds):
    assert epoch_of(since(typed), NOON) == NOON - seconds


@pytest.mark.parametrize(
    "typed",
    [
        *["2026-03-01 21:00", "2026-03-01T12:00:00Z", "Sun 2026-03-01 12:00:00 UTC", f"@{NOON}"],
        *["2026-03-01T13:00:00+01:00", "2026-03-01 7:00:00.5 -0500", "2026-03-01 13:00 Europe/Berlin"],
    ],
)
def test_a_time_is_local_unless_it_has_a_zone(typed):
    assert since(typed) == f"@{NOON}"


def test_days_begin_at_local_midnight():
    today, yesterday, nine = (epoch_of(since(word), 0) for word in ("today", "Yesterday", "9:00"))
    assert (today % 86400, today - yesterday, nine - today) == (15 * 3600, 86400, 9 * 3600)
    assert 0 <= time.time() - today < 86400
    assert since("2026-03-01") == f"@{NOON - 21 * 3600}"


@pytest.mark.parametrize(
    "typed",
    [
        "10",
        750,
        "soon",
        "10 parsecs",
        "+5m",
        "2026-02-30",
        "25:00",
        "UTC",
        "12:00 No/Where",
        "1h; id",
        "0000-01-01",
    ],
)
def test_anything_else_is_refused_with_examples(typed):
    with pytest.raises(ValueError, match="such as 10m or 2h"):
        since(typed)
