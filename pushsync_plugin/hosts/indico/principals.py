"""What a principal holds: itself, its groups and its registrations, as grants."""

from collections import defaultdict
from collections.abc import Iterator

from flask_multipass import MultipassException
from indico.core.auth import multipass
from indico.core.config import config
from indico.modules.groups.core import GroupProxy, group_membership_cache
from indico.modules.users.models.users import User

from pushsync_plugin.hosts.indico.database import Database
from pushsync_plugin.hosts.indico.keys import split_key
from pushsync_plugin.hosts.indico.rights import ADMINISTRATOR, EVERYBODY, LOGGED_IN, Audience
from pushsync_plugin.hosts.indico.tree import ACL_TABLES

_MEMBERSHIPS = """
    SELECT 'group:' || group_id FROM users.group_members WHERE user_id = %(id)s AND %(groups)s
    UNION SELECT 'registration_form:' || f.id
        FROM event_registration.registrations r
        JOIN event_registration.forms f ON f.id = r.registration_form_id
        WHERE r.user_id = %(id)s AND NOT r.is_deleted AND NOT f.is_deleted
        AND r.state IN (1, 5) -- complete or unpaid
"""
_EXTERNAL_GROUPS_IN_USE = " UNION ".join(
    f"SELECT mp_group_provider, mp_group_name FROM {table} WHERE mp_group_provider IS NOT NULL"
    for table in ACL_TABLES.values()
)
_SEARCH = """
    SELECT 'group:' || id, name FROM users.groups
        WHERE strpos(lower(name), lower(%(text)s)) > 0 AND %(groups)s
    UNION ALL SELECT 'user:' || id, first_name || ' ' || last_name FROM users.users
        WHERE strpos(lower(first_name || ' ' || last_name), lower(%(text)s)) > 0
        AND NOT is_deleted AND NOT is_system
    ORDER BY 1 LIMIT %(limit)s
"""


def grants_of(database: Database, principal: str) -> Audience | None:
    """None if there is no such user or group."""
    kind, number = split_key(principal)
    if kind == "user":
        grants = _local_grants(database, number)
        return grants and _with_external_groups(database, number, grants)
    if database.with_models(lambda: _is_group(database, principal)):
        return EVERYBODY | {LOGGED_IN, principal}
    return None


def grants_of_visitor(database: Database, user_id: int) -> Audience:
    """While a directory is down, a visitor finds what their other grants give."""
    grants = _local_grants(database, user_id) or EVERYBODY
    try:
        return _with_external_groups(database, user_id, grants)
    except MultipassException:
        return grants


def search(database: Database, text: str, limit: int) -> list[tuple[str, str]]:
    def find() -> list[tuple[str, str]]:
        found = database.rows(_SEARCH, text=text, limit=limit, groups=config.LOCAL_GROUPS)
        for group in multipass.search_groups(text) if text.strip() else ():
            found.append((f"group:{group.provider.name}:{group.name}", group.name))
        return found[:limit]

    return database.with_models(find)


def _is_group(database: Database, principal: str) -> bool:
    kind, number = split_key(principal)
    if kind == "group":
        statement = "SELECT 1 FROM users.groups WHERE id = %(id)s"
        return config.LOCAL_GROUPS and bool(database.rows(statement, id=number))
    match principal.split(":", 2):
        case "group", provider, name if provider in _group_providers():
            return multipass.get_group(provider, name) is not None
    return False


def _local_grants(database: Database, user_id: int) -> Audience | None:
    found = database.rows(
        "SELECT is_admin, is_blocked OR is_system FROM users.users"
        " WHERE id = %(id)s AND NOT is_deleted",
        id=user_id,
    )
    if not found:
        return None
    [(is_admin, cannot_log_in)] = found
    if cannot_log_in:
        return EVERYBODY
    local_groups = database.app.config["INDICO"]["LOCAL_GROUPS"]
    memberships = database.rows(_MEMBERSHIPS, id=user_id, groups=local_groups)
    return EVERYBODY.union(
        [LOGGED_IN, f"user:{user_id}"],
        [ADMINISTRATOR] if is_admin else [],
        (grant for (grant,) in memberships),
    )


def _with_external_groups(database: Database, user_id: int, grants: Audience) -> Audience:
    if LOGGED_IN not in grants:
        return grants
    return database.with_models(lambda: grants.union(_external_groups(database, user_id)))


def _group_providers() -> set[str]:
    return {name for name, each in multipass.identity_providers.items() if each.supports_groups}


def _external_groups(database: Database, user_id: int) -> Iterator[str]:
    """As GroupProxy.has_member, and through its cache, but a directory's outage is an error."""
    providers = _group_providers()
    names = defaultdict(list)
    for provider, name in database.rows(_EXTERNAL_GROUPS_IN_USE) if providers else ():
        names[provider].append(name)
    for provider in providers & names.keys():
        keys = [f"{provider}:{name}:{user_id}" for name in names[provider]]
        identifiers = None
        cached = group_membership_cache.get_many(*keys)
        for name, key, is_member in zip(names[provider], keys, cached, strict=True):
            if is_member is None:
                if identifiers is None:
                    known_as = User.get(user_id).iter_identifiers(True, {provider})
                    identifiers = [identifier for _, identifier in known_as]
                group = multipass.get_group(provider, name)
                is_member = group is not None and any(each in group for each in identifiers)
                if ttl := GroupProxy(name, provider).get_membership_cache_ttl(is_member):
                    group_membership_cache.set(key, is_member, timeout=ttl)
            if is_member:
                yield f"group:{provider}:{name}"
