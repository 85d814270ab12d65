"""Fills an empty Indico quickly, in SQL: scheduled talks with speakers, abstracts and ACLs."""

from random import Random

_WORDS = """beam detector calibration luminosity trigger upgrade analysis model decay neutrino field
    measurement software pipeline storage cluster results status overview precision the of and in
    for with we present new recent studies towards spectrum théorie Zürich observation"""
_NO_PLACE = {"venue_name": "''", "room_name": "''", "address": "''"}
_PROTECTION = {"protection_mode": "1", "no_access_contact": "''"}
_WITH_A_FILE = "talks WHERE friendly_id % 4 = 0"
_ON_A_TALK = {
    **dict.fromkeys(("id", "contribution_id"), "id"),
    "event_id": "event_id",
    "link_type": "3",
    "is_deleted": "false",
}


def _insert(table, source, /, **columns):
    return f"""INSERT INTO {table} ({", ".join(columns)})
        SELECT {", ".join(columns.values())} FROM {source};"""


def _made_up_talks():
    random = Random(0)

    def text(words):
        return " ".join(random.choices(_WORDS.split(), k=words)).capitalize()

    # One abstract in five uses Markdown.
    endings = [".\n\nA **first** look at $B_s$.", *"...."]
    return [(text(7), text(90) + endings[n % 5], f"Speaker {n}") for n in range(97)]


def _load(samples):
    rows = ", ".join(
        f"({', '.join(f'$text${text}$text$' for text in sample)})" for sample in samples
    )
    return f"""CREATE TEMPORARY TABLE samples (title text, abstract text, speaker text, n serial);
        INSERT INTO samples VALUES {rows}; CREATE INDEX ON samples (n);"""


def generate(installation, category_id, events, talks, samples=None):
    """Add `events` events with `talks` talks each to a category.

    Talks go round the `samples`, which are titles, abstracts and speakers, by their ids.
    """
    samples = samples or _made_up_talks()

    def text(column, number):
        return f"(SELECT {column} FROM samples s WHERE s.n = 1 + ({number} - 1) % {len(samples)})"

    [(before,)] = installation.sql("SELECT count(*) FROM events.contributions")
    talk_number = f"({before} + (id - (SELECT min(id) FROM new_events)) * {talks} + k)"
    [(first,)] = installation.sql("SELECT coalesce(max(id), 0) + 1 FROM events.events")
    new_talks = f"events.contributions WHERE event_id >= {first}"
    statements = [
        "SET session_replication_role = replica;",  # No triggers: the rows are consistent.
        _load(samples),
        _insert(
            "events.events",
            f"generate_series(1, {events}) k",
            category_id=str(category_id),
            title=text("title", "k * 7"),
            description=f"'<p>' || {text('abstract', 'k * 7')} || '</p><p>See <b>below</b>.</p>'",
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
        f"CREATE TEMPORARY TABLE new_events AS SELECT id FROM events.events WHERE id >= {first};",
        _insert(
            "events.contributions",
            f"new_events, generate_series(1, {talks}) k ORDER BY id, k",
            event_id="id",
            friendly_id="k",
            title=text("title", talk_number),
            description=text("abstract", talk_number),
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
            first_name="''",
            last_name=text("speaker", "id"),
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


def furnish(installation):
    """Give each bare event two sessions, minutes and files, and close some of them to a group."""
    (installation.folder / "archive" / "slides.txt").write_text("Slides")
    statements = [
        "SET session_replication_role = replica;",
        """CREATE TEMPORARY TABLE bare AS SELECT id FROM events.events
            WHERE id NOT IN (SELECT event_id FROM events.sessions);
        CREATE TEMPORARY TABLE talks AS SELECT c.* FROM events.contributions c
            JOIN bare ON bare.id = event_id;
        INSERT INTO users.groups (name) VALUES ('Staff') ON CONFLICT DO NOTHING;""",
        _insert(
            "events.sessions",
            "bare, generate_series(1, 2) k",
            event_id="id",
            friendly_id="k",
            title="'Session ' || k",
            **dict.fromkeys(("description", "code"), "''"),
            **_NO_PLACE,
            default_contribution_duration="'20 minutes'",
            is_deleted="false",
            protection_mode="CASE WHEN k = 2 AND id % 4 = 0 THEN 2 ELSE 1 END",
            text_color="'202020'",
            background_color="'e3f2d3'",
            inherit_location="true",
        ),
        """UPDATE events.contributions c SET session_id = s.id FROM events.sessions s
            WHERE c.id IN (SELECT id FROM talks) AND s.event_id = c.event_id
            AND s.friendly_id = c.friendly_id % 3;
        UPDATE events.events SET protection_mode = 2 WHERE id IN (TABLE bare) AND id % 5 = 0;""",
        _insert(
            "events.principals",
            "bare WHERE id % 5 = 0",
            event_id="id",
            type="2",
            local_group_id="(SELECT min(id) FROM users.groups)",
            read_access="true",
            full_access="false",
            permissions="'{}'",
        ),
        _insert(
            "events.notes",
            "talks WHERE friendly_id % 12 = 0",
            **_ON_A_TALK,
            html="'<p>' || description || '</p>'",
            current_revision_id="id",
        ),
        _insert(
            "events.note_revisions",
            "talks WHERE friendly_id % 12 = 0",
            id="id",
            note_id="id",
            user_id="0",
            created_dt="now()",
            render_mode="1",
            **dict.fromkeys(("source", "html"), "'<p>' || description || '</p>'"),
        ),
        _insert(
            "attachments.folders",
            _WITH_A_FILE,
            **_ON_A_TALK,
            description="''",
            **dict.fromkeys(("is_default", "is_always_visible"), "true"),
            is_hidden="false",
            protection_mode="1",
        ),
        _insert(
            "attachments.attachments",
            _WITH_A_FILE,
            **dict.fromkeys(("id", "folder_id", "file_id"), "id"),
            user_id="0",
            is_deleted="false",
            title="'Slides'",
            annotations="'{}'",
            description="''",
            modified_dt="now()",
            type="1",
            protection_mode="1",
        ),
        _insert(
            "attachments.files",
            _WITH_A_FILE,
            **dict.fromkeys(("id", "attachment_id"), "id"),
            **dict.fromkeys(("filename", "storage_file_id"), "'slides.txt'"),
            user_id="0",
            storage_backend="'default'",
            content_type="'text/plain'",
            size="6",
            md5="md5('Slides')",
            created_dt="now()",
        ),
        "ANALYZE;",
    ]
    installation.sql("\n".join(statements))
