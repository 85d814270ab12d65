"""Fills an empty Indico quickly, in SQL: scheduled talks with speakers, abstracts and ACLs."""

from random import Random

_WORDS = """beam detector calibration luminosity trigger upgrade analysis model decay neutrino field
    measurement software pipeline storage cluster results status overview precision the of and in
    for with we present new recent studies towards spectrum théorie Zürich observation"""
_NO_PLACE = {"venue_name": "''", "room_name": "''", "address": "''"}
_PROTECTION = {"protection_mode": "1", "no_access_contact": "''"}


def _insert(table, source, **columns):
    return f"""INSERT INTO {table} ({", ".join(columns)})
        SELECT {", ".join(columns.values())} FROM {source};"""


def _text(number, words):
    random = Random(words)
    texts = [" ".join(random.choices(_WORDS.split(), k=words)).capitalize() for _ in range(97)]
    return f"(ARRAY{texts!r})[1 + {number} % 97]"


def generate(installation, category_id, events, talks):
    """Add `events` events with `talks` talks each to a category."""
    [(first,)] = installation.sql("SELECT coalesce(max(id), 0) + 1 FROM events.events")
    new_talks = f"events.contributions WHERE event_id >= {first}"
    statements = [
        "SET session_replication_role = replica;",  # No triggers: the rows are consistent.
        _insert(
            "events.events",
            f"generate_series(1, {events}) n",
            category_id=str(category_id),
            title=_text("n", 5),
            description=f"'<p>' || {_text('n', 40)} || '</p><p>See <b>below</b>.</p>'",
            **dict.fromkeys(("is_deleted", "is_locked"), "false"),
            **dict.fromkeys(("label_message", "map_url", "access_key"), "''"),
            **{f"last_friendly_{each}_id": "0" for each in ("registration", "session")},
            **_NO_PLACE | _PROTECTION | {"venue_name": "'Main campus'"},
            last_friendly_contribution_id=str(talks),
            creator_id="0",
            created_dt="now()",
            start_dt="'2030-05-06'",
            end_dt="'2030-05-09'",
            timezone="'Europe/Zurich'",
            type="3",
            keywords="'{physics,computing}'",
            logo_metadata="'null'",
            stylesheet_metadata="'null'",
            subcontrib_speakers_can_submit="true",
        ),
        _insert(
            "events.contributions",
            f"events.events, generate_series(1, {talks}) n WHERE id >= {first} ORDER BY id, n",
            event_id="id",
            friendly_id="n",
            title=_text("(id + n)", 7),
            # One abstract in five uses Markdown.
            description=f"""{_text("(id + n)", 90)} ||
                CASE WHEN n % 5 = 0 THEN E'.\\n\\nA **first** look at $B_s$.' ELSE '.' END""",
            **dict.fromkeys(("code", "board_number"), "''"),
            **_NO_PLACE,
            duration="'20 minutes'",
            keywords="'{}'",
            is_deleted="false",
            last_friendly_subcontribution_id="0",
            render_mode="2",
            protection_mode="1",
            inherit_location="true",
        ),
        _insert(
            "events.timetable_entries",
            new_talks,
            event_id="event_id",
            contribution_id="id",
            type="2",
            start_dt="timestamp '2030-05-06' + friendly_id % 100 * duration",
        ),
        _insert(
            "events.persons",
            new_talks,
            id="id",
            event_id="event_id",
            first_name="'Speaker'",
            last_name="'Number ' || id",
            email="'speaker' || id || '@example.com'",
            title="0",
            affiliation="'Institute ' || id % 50",
            **dict.fromkeys(("address", "phone"), "''"),
            is_untrusted="false",
        ),
        "SELECT setval('events.persons_id_seq', max(id)) FROM events.persons;",
        _insert(
            "events.contribution_person_links",
            new_talks,
            contribution_id="id",
            person_id="id",
            is_speaker="true",
            author_type="1",
            display_order="0",
        ),
        _insert(
            "events.contribution_principals",
            new_talks,
            contribution_id="id",
            type="4",
            email="'speaker' || id || '@example.com'",
            **dict.fromkeys(("read_access", "full_access"), "false"),
            permissions="'{submit}'",
        ),
        "ANALYZE;",
    ]
    installation.sql("\n".join(statements))
