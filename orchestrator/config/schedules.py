"""What is done again and again: the tickets of a `[schedules.NAME]` table, and a notification target's digest."""

from datetime import UTC, datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, Field, model_validator

from schemas.values import ConfigModel, JsonObject, OneOrMany

_SHORTHANDS = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


def _five_fields(written: str) -> str:
    line = _SHORTHANDS.get(written.strip().lower(), written)
    advice = 'Give the minute, hour, day, month and weekday, such as "0 3 * * 1-5".'
    if len(line.split()) != 5:
        raise ValueError(f"{written!r} does not have five fields. {advice}")
    try:
        next(CronSim(line, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{written!r}: {error}. {advice}") from None
    except StopIteration:
        raise ValueError(f"{written!r} never comes. {advice}") from None
    minute, hour, *rest = line.split()
    if not hour.startswith("*"):
        # The library allows for summer time only in a line whose minute does not start with a star.
        minute = minute.replace("*", "0-59")
    return " ".join([minute, hour, *rest])


def _known_zone(written: str | None) -> str:
    try:
        if written is None:
            from tzlocal import get_localzone_name  # Most projects have no schedule.

            written = get_localzone_name() or "UTC"
        return ZoneInfo(written).key
    except (LookupError, ValueError, OSError):
        if written is None:
            raise ValueError('this machine does not name its zone. Give one, such as "Europe/Berlin".') from None
    names = {name.casefold(): name for name in available_timezones()}
    if name := names.get(written.strip().casefold()):
        return name
    raise ValueError(f'{written!r} is not the name of a zone. Give one such as "Europe/Berlin".')


class Times(ConfigModel):
    cron: Annotated[str, AfterValidator(_five_fields)]
    timezone: Annotated[str | None, AfterValidator(_known_zone), Field(validate_default=True)] = None

    def next_after(self, moment: datetime) -> datetime:
        """A time that summer time skips comes at the end of the gap, and one that it repeats comes once."""
        assert self.timezone is not None
        times = (time.astimezone(UTC) for time in CronSim(self.cron, moment.astimezone(ZoneInfo(self.timezone))))
        # In the second of two equal hours, the library may give a time in the first.
        return next((time for time in times if time > moment), datetime.max.replace(tzinfo=UTC))


class DigestTimes(Times):
    only: bool = False
    """Whether the target is sent nothing but its digest."""

    @model_validator(mode="before")
    @classmethod
    def _text_is_the_cron_line(cls, written: Any) -> Any:
        return {"cron": written} if isinstance(written, str) else written


class Schedule(Times):
    title: str
    body: str = ""
    data: JsonObject = Field(default_factory=dict)
    executor: str | None = None
    label: Annotated[tuple[str, ...], OneOrMany] = ()
    labels: Annotated[tuple[str, ...], OneOrMany] = ()
    priority: int = 0
    repo: str | None = None
    base: str | None = None
    model: str | None = None

    def ticket_fields(self) -> JsonObject:
        fields = self.model_dump(exclude={"cron", "timezone", "label"})
        return fields | {"labels": [*self.label, *self.labels]}
