"""The people on events, contributions and subcontributions."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from pushsync_plugin.hosts.indico.database import Database, live_user
from pushsync_plugin.hosts.indico.keys import split_key
from pushsync_plugin.hosts.indico.tree import INHERITING, Node
from pushsync_plugin.records import Person

CONVENER = "convener"
_ROLES = {
    "event": "(SELECT CASE type WHEN 1 THEN 'speaker' ELSE 'chair' END"
    " FROM events.events WHERE id = l.event_id)",
    "contribution": "CASE WHEN is_speaker THEN 'speaker' WHEN author_type = 2 THEN 'co-author'"
    " ELSE 'author' END",
    "subcontribution": "'speaker'",
    "session_block": f"'{CONVENER}'",
}
_BLOCKS_OF_TALKS = """SELECT session_block_id, id FROM events.contributions
    WHERE id = ANY(%(ids)s) AND session_block_id IS NOT NULL"""
_BLOCKS_OF_SESSIONS = """SELECT id, session_id FROM events.session_blocks
    WHERE session_id = ANY(%(ids)s) ORDER BY id"""


def _links(kind: str, columns: str) -> str:
    # The LIMIT keeps PostgreSQL from reading every person on the site for a large batch.
    return f"""SELECT l.{kind}_id, {columns} FROM events.{kind}_person_links l,
        LATERAL (SELECT * FROM events.persons WHERE id = l.person_id LIMIT 1) p
        WHERE l.{kind}_id = ANY(%(ids)s)"""


def people_on(database: Database, kind: str, ids: Collection[int]) -> dict[int, list[Person]]:
    # A link's own value, if it has one, overrides the person's.
    columns = f"""
        trim(coalesce(l.first_name, p.first_name) || ' ' || coalesce(l.last_name, p.last_name)),
        coalesce(l.affiliation, p.affiliation), {_ROLES[kind]}"""
    statement = f"{_links(kind, columns)} ORDER BY l.display_order, l.id"
    people = defaultdict(list)
    for number, name, affiliation, role in database.rows_for(statement, ids):
        people[number].append(Person(name, affiliation, role))
    return people


def conveners_of(database: Database, nodes: Iterable[Node]) -> dict[str, list[Person]]:
    """A session is no record, so its conveners stand on its material and on its talks.

    A talk with a protection of its own has readers who may not see the session, and gets none.
    """
    talks, material = {}, defaultdict(list)
    for node in nodes:
        kind, session = split_key(node.ancestors[-1]) if node.ancestors else ("", 0)
        if kind == "session" and node.kind != "contribution":
            material[session].append(node.key)
        elif kind == "session" and node.mode == INHERITING:
            talks[node.id] = [node.key]
    blocks = [
        (block, keys[number])
        for statement, keys in ((_BLOCKS_OF_TALKS, talks), (_BLOCKS_OF_SESSIONS, material))
        for block, number in database.rows_for(statement, keys)
    ]
    people = people_on(database, "session_block", {block for block, _ in blocks})
    conveners: defaultdict[str, list[Person]] = defaultdict(list)
    for block, keys in blocks:
        for key in keys:
            conveners[key] += [each for each in people.get(block, ()) if each not in conveners[key]]
    return conveners


def users_linked_to(database: Database, nodes: Iterable[Node]) -> dict[str, set[str]]:
    ids = defaultdict(list)
    for node in nodes:
        ids[node.kind].append(node.id)
    users = defaultdict(set)
    for kind in ids:
        statement = _links(kind, live_user("p.user_id"))
        for number, user in database.rows_for(statement, ids[kind]):
            if user:
                users[f"{kind}:{number}"].add(user)
    return users
