"""When a conference and its talks take place. A time that cannot be read is left empty."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pushsync_plugin.demo.programmes.schedule import Schedule, Talk

Span = tuple[datetime | None, datetime | None]

# Where a file does not say when its days change, no day starts before this.
DAY_CHANGE = timedelta(hours=4)
_CLOCK = re.compile(r"(?:(\d{1,2}):(?=\d\d:\d\d:))?(\d{1,3})[:.](\d\d)(?::(\d\d))?")


class Timetable:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._zone = _zone(schedule.time_zone_name)
        self._day_change = _clock(schedule.day_change)

    def of_talk(self, talk: Talk) -> Span:
        start = self._start(talk)
        if start is None:
            return None, None
        length = _duration(talk.duration)
        with suppress(OverflowError):
            if length is not None:
                # In UTC, as the clocks may change during the talk.
                return start, (start.astimezone(UTC) + length).astimezone(start.tzinfo)
        return start, self._moment(talk.end)

    def of_conference(self, talks: list[Span]) -> Span:
        known = [moment for span in talks for moment in span if moment]
        if known:
            return min(known), max(known)
        return self._moment(self._schedule.start), self._moment(self._schedule.end)

    def _start(self, talk: Talk) -> datetime | None:
        for text in (talk.date, talk.start):
            if ":" in text and (moment := self._moment(text)):
                return moment
        own_day, day_start = self._moment(talk.date), self._moment(talk.day_start)
        day, clock = own_day or self._moment(talk.day) or day_start, _clock(talk.start)
        if day is None or clock is None:
            return day
        zone = self._zone or (day_start or day).tzinfo
        midnight = datetime(day.year, day.month, day.day, tzinfo=zone)
        day_change = self._day_change
        if day_change is None:
            day_change = _clock(f"{day_start:%H:%M}") if day_start else DAY_CHANGE
        # Real files have talks shortly before their stated day change, on the same morning.
        if own_day is None and clock < min(day_change or timedelta(), timedelta(hours=6)):
            clock += timedelta(days=1)
        return midnight + clock

    def _moment(self, text: str) -> datetime | None:
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            return None
        if not 1 < moment.year < 9999:
            return None
        return moment if moment.tzinfo else moment.replace(tzinfo=self._zone or UTC)


def _zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def _clock(text: str) -> timedelta | None:
    if not (match := _CLOCK.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def _duration(text: str) -> timedelta | None:
    return timedelta(minutes=int(text)) if re.fullmatch(r"\d{1,6}", text) else _clock(text)
