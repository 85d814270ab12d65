"""When an event is, as Plone shows it."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Any

import pytz
from plone.event.recurrence import recurrence_sequence_ical

Times = tuple[datetime | None, datetime | None]


def event_times(fields: Mapping[str, Any], zone: tzinfo, now: float) -> Times:
    """As IEventAccessor, which ignores read permissions."""
    whole_day, open_end = fields.get("whole_day"), fields.get("open_end")
    start, end = fields.get("start"), fields.get("start" if open_end else "end")
    if start and whole_day:
        start = start.replace(hour=0, minute=0, second=0, microsecond=0)
    if end and (whole_day or open_end):
        end = end.replace(hour=23, minute=59, second=59, microsecond=0)
    start, end = _in_zone(start, zone), _in_zone(end, zone)
    if start and end and (rule := fields.get("recurrence")):
        return _current_occurrence(start, end - start, rule, now)
    return start, end


def _current_occurrence(first: datetime, duration: timedelta, rule: str, now: float) -> Times:
    """The first that is not over, or else the last."""
    for start in recurrence_sequence_ical(first, recrule=rule):
        if (start + duration).timestamp() > now:
            break
    return start, start + duration


def _in_zone(time: datetime | None, zone: tzinfo) -> datetime | None:
    # Plone's recurrence needs the zones of pytz.
    return time if time is None or time.tzinfo else pytz.timezone(str(zone)).localize(time)
