"""Reads the schedule JSON of frab and pretalx, and the list of talks from pretalx's API."""

import json
import reprlib
from collections.abc import Iterator
from typing import Any

from pushsync_plugin.demo.programmes.schedule import (
    SCHEDULE_FIELDS,
    TALK_FIELDS,
    Malformed,
    Schedule,
    Talk,
)

_EXPAND = "?expand=speakers,track,slots,slots.room,resources"


def read_json(data: bytes) -> Schedule:
    try:
        document = json.loads(data, strict=False)
    except UnicodeDecodeError as error:
        raise Malformed(
            f"byte {error.start + 1} is not {error.encoding.upper()}. Save the file as UTF-8"
        ) from None
    except (ValueError, RecursionError) as error:
        raise Malformed(f"the JSON is malformed: {error}") from None
    top = _object(document) if not isinstance(document, list) else {"results": document}
    if (results := top.get("results")) and all("code" in each for each in _objects(results)):
        _refuse_single_page(top)
        return Schedule([talk for each in _objects(results) for talk in _showings(each)])
    schedule = _object(top.get("schedule") or top)
    conference = _object(schedule.get("conference"))
    days = conference.get("days") if "days" in conference else schedule.get("days")
    if not isinstance(days, list):
        raise Malformed('it has no list of "days" under "schedule" and "conference"')
    talks = [talk for day in _objects(days) for talk in _talks(day)]
    # Version 2 of the schema lists its talks apart from the days.
    for event in _objects(schedule.get("events")):
        talks.append(_talk(event, event.get("participants"), event.get("attachments")))
    about = {"base_url": schedule.get("base_url")} | conference
    return Schedule(talks, **{name: _text(about.get(name)) for name in SCHEDULE_FIELDS})


def _talks(day: dict[str, Any]) -> Iterator[Talk]:
    for room, events in _object(day.get("rooms")).items():
        for event in _objects(events):
            talk = _talk(event, event.get("persons"), event.get("attachments"))
            talk.day, talk.day_start = _text(day.get("date")), _text(day.get("day_start"))
            talk.room = talk.room or _text(room)
            yield talk


def _refuse_single_page(page: dict[str, Any]) -> None:
    held, total = len(page["results"]), page.get("count")
    if held < total if isinstance(total, int) else page.get("next"):
        raise Malformed(
            f"it is one page of a list, with {held} of {total or 'its'} talks. "
            'Join the "results" of all pages, or load the event\'s schedule.json'
        )


def _showings(submission: dict[str, Any]) -> Iterator[Talk]:
    speakers, resources = _list(submission.get("speakers")), _list(submission.get("resources"))
    slots = _list(submission.get("slots")) or [submission.get("slot")]
    for slot in slots:
        _refuse_references("slots", [slot], int)
        slot = _object(slot)
        placed = {"date": slot.get("start"), "end": slot.get("end"), "room": slot.get("room")}
        _refuse_references("rooms", [slot.get("room")], int)
        _refuse_references("tracks", [submission.get("track")], int)
        _refuse_references("speakers", speakers, str)
        _refuse_references("resources", resources, int)
        event = submission | placed | {"language": submission.get("content_locale")}
        yield _talk(event, speakers, resources)


def _refuse_references(name: str, values: list[Any], id_type: type) -> None:
    if any(isinstance(value, id_type) for value in values):
        raise Malformed(f"it has only the ids of its {name}. Fetch the list with {_EXPAND}")


def _talk(event: dict[str, Any], people: Any, attachments: Any) -> Talk:
    return Talk(
        id=_first(event, "id", "code", "guid"),
        room=_text(event.get("room")),
        keywords=[_text(event.get("track"))],
        speakers=[_name(person) for person in _list(people)],
        attachments=[
            (_first(each, "title", "description", "filename"), _first(each, "url", "resource"))
            for each in _list(attachments)
            if isinstance(each, dict)
        ],
        **{name: _text(event.get(name)) for name in TALK_FIELDS},
    )


def _name(person: Any) -> str:
    if not isinstance(person, dict):
        return _text(person)
    in_parts = f"{_first(person, 'first_name')} {_first(person, 'last_name')}".strip()
    return _first(person, "public_name", "full_public_name", "name", "full_name") or in_parts


def _first(source: dict[str, Any], *names: str) -> str:
    return next(filter(None, (_text(source.get(name)) for name in names)), "")


def _text(value: Any) -> str:
    while isinstance(value, dict):  # Something with a name, or text in several languages.
        value = value.get("name") or value.get("en") or next(iter(value.values()), None)
    if value is None or isinstance(value, list | bool):
        return ""
    # JSON can spell half a character, where an editor has cut an emoji in two.
    return str(value).strip().encode(errors="replace").decode()


def _object(value: Any) -> dict[str, Any]:
    if value and not isinstance(value, dict):
        raise Malformed(f"it has {reprlib.repr(value)} where an object belongs")
    return value or {}


def _list(value: Any) -> list[Any]:
    if value and not isinstance(value, list):
        raise Malformed(f"it has {reprlib.repr(value)} where a list belongs")
    return value or []


def _objects(value: Any) -> list[dict[str, Any]]:
    return [_object(each) for each in _list(value) if each]
