"""The wordings are those in the sources of the pinned agents, and in their providers' documented errors."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from executors.acp.failures import failure_report
from executors.acp.presets import Preset
from executors.protocol import AccountError

NOW = datetime(2026, 12, 27, 10, 0, tzinfo=UTC)


@pytest.fixture(autouse=True)
def in_tokyo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


def report(text, limited_before=0):
    return failure_report(text, Preset(), NOW, None, limited_before)


@pytest.mark.parametrize(
    ("text", "until"),
    [
        ("You've hit your session limit · resets 3pm (Europe/Berlin)", "2026-12-27 14:00:59"),
        ("You've hit your session limit · resets 9:30am (Europe/Berlin)", "2026-12-28 08:30:59"),
        ("You've hit your weekly limit · resets Jan 2 at 4am (America/New_York)", "2027-01-02 09:00:59"),
        ("You've hit your weekly limit · resets Jan 2, 2027, 4am (UTC)", "2027-01-02 04:00:59"),
        ("spend limit reached (daily; resets 2026-12-28 00:00 UTC)", "2026-12-28 00:00:59"),
        ("Claude AI usage limit reached|1798383600", "2026-12-27 15:00:00"),
        ("You\u2019ve hit your usage limit. Try again at 9:15 PM.", "2026-12-27 12:15:59"),
        ("You\u2019ve hit your usage limit. Upgrade, or try again at Dec 31st, 2026 1:05 AM.", "2026-12-30 16:05:59"),
        ("You've hit your usage limit. Try again in 2 days 3 hours 4 minutes.", "2026-12-29 13:04:00"),
        ("Rate limit reached for gpt-5. Please try again in 1.5s.", "2026-12-27 10:00:01.500"),
        ("Rate limit reached for gpt-5. Please try again in 20ms.", "2026-12-27 10:00:00.020"),
        ("You have exhausted your capacity on this model. Your quota will reset after 5h2m3s.", "2026-12-27 15:02:03"),
        ("You exceeded your current quota. Please retry in 42.5s. (429)", "2026-12-27 10:00:42.500"),
        ("Resource exhausted. Suggested retry after 60s.", "2026-12-27 10:01:00"),
        ("You have exhausted your daily quota on this model.", "2026-12-28 08:00:00"),
        ("Weekly usage limit reached. It will reset in 1 day 2 hours.", "2026-12-28 12:00:00"),
    ],
)
def test_a_limit_lasts_until_the_time_that_it_names(text, until):
    assert report(text).retry_at == datetime.fromisoformat(until).replace(tzinfo=UTC)


@pytest.mark.parametrize("time_given", ["", "resets 25:99pm", "resets Feb 30 at 4am", "resets 3pm (Nowhere/City)"])
def test_a_spent_quota_with_no_usable_time_is_tried_again_in_a_while(time_given):
    assert report(f"You've hit your weekly limit {time_given}").retry_at == NOW + timedelta(minutes=15)


def test_a_rate_limit_with_no_time_waits_briefly_and_then_longer():
    waits = [(report("429 rate limit", before).retry_at - NOW).total_seconds() for before in (0, 1, 2, 50)]
    assert waits == [10, 30, 90, 900]


@pytest.mark.parametrize(
    "text",
    [
        "Credit balance is too low",
        "You've hit your team's shared budget.",
        "Your workspace is out of credits. Add credits to continue using Codex.",
        "Invalid API key · Please run /login",
        "API key not valid. Please pass a valid API key.",
    ],
)
def test_what_only_a_person_can_mend_is_not_retried(text):
    with pytest.raises(AccountError):
        report(text)


@pytest.mark.parametrize(("text", "transient"), [("API Error: 529 Overloaded", True), ("No such model", False)])
def test_other_errors_hold_nothing(text, transient):
    assert (report(text).transient, report(text).retry_at) == (transient, None)
