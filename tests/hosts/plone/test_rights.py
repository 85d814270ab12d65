"""Random sites and random edits, judged by Plone's own permission check and its own search."""

import random
import time

import pytest
from AccessControl import getSecurityManager
from DateTime import DateTime
from Products.PlonePAS.plugins.group import GroupManager

from pushsync_plugin.errors import PushSyncError
from pushsync_plugin.hosts.plone.rights import visitor_grants
from pushsync_plugin.hosts.plone.sites import inside
from pushsync_plugin.records import ANONYMOUS, EVERYTHING, grants_match
from tests.hosts.plone.editor import find

USERS = ["ann", "bo", "cy"]
GROUPS = ["staff", "board", "press"]
# A group's rights are those of a user who is in it and has nothing else.
STAND_INS = {f"group:{group}": f"only-{group}" for group in GROUPS}
PEOPLE = {ANONYMOUS: None, **{f"user:{name}": name for name in (*USERS, "admin")}, **STAND_INS}
STATES = ["private", "private", "pending", "published"]
LOCAL_ROLES = ["Reader", "Editor", "Contributor", "Reviewer"]
GLOBAL_ROLES = ["Member", "Reader", "Reviewer", "Site Administrator"]
DAY = 86400


class RandomEditor:
    def __init__(self, editor, seed):
        self.editor, self.random = editor, random.Random(seed)
        self.serial = 0
        editor.define_type("Shelf", container=True)
        for name in (*USERS, *STAND_INS.values()):
            editor.add_user(name)
        for group in GROUPS:
            editor.set_members(group, f"only-{group}")

    def content(self, **query):
        with self.editor.editing() as site:
            found = site.portal_catalog.unrestrictedSearchResults(**query, path="/Plone")
            return dict(sorted((b.getPath(), b.UID) for b in found if b.getPath() != "/Plone"))

    def pick(self, *types):
        found = self.content(portal_type=types) if types else self.content()
        return self.random.choice(list(found.values()) or [None])

    def folder(self, outside=None):
        paths = {key: path for path, key in self.content().items()}
        folders = self.content(portal_type=("Folder", "Shelf"))
        banned = f"{paths.get(outside)}/"
        return self.random.choice(
            [None, *(key for path, key in folders.items() if not f"{path}/".startswith(banned))]
        )

    def name(self):
        self.serial += 1
        return f"item-{self.serial}"

    def step(self):
        on_content = [self.share, self.share, self.date, self.move, self.by_code, self.retitle]
        on_content += [self.random.choice([self.delete, self.copy, self.rename])]
        others = [self.add, self.transition, self.transition, self.regroup, self.assign_role]
        action = self.random.choice(on_content + others)
        if action in others:
            action()
        elif key := self.pick():
            action(key)

    def add(self):
        kind = self.random.choice(["Folder", "Folder", "Shelf", "Document", "File"])
        self.editor.add(self.name(), self.folder(), type=kind, state=self.random.choice(STATES))

    def transition(self):
        if key := self.pick("Folder", "Document"):
            self.editor.transition(key, self.random.choice(STATES))

    def share(self, key):
        name = self.random.choice([*USERS, *GROUPS, *GROUPS, "AuthenticatedUsers"])
        roles = self.random.sample(LOCAL_ROLES, self.random.randint(0, 2))
        self.editor.share(key, name, *roles, inherit=self.random.random() < 0.7)

    def by_code(self, key):
        with self.editor.editing() as site:
            obj = site if self.random.random() < 0.2 else find(site, key)
            if self.random.random() < 0.5:
                obj.manage_setLocalRoles(self.random.choice(USERS + GROUPS), ["Owner"])
            elif obj is not site:
                roles = self.random.sample(["Authenticated", "Member", "Owner", "Reader"], 2)
                obj.manage_permission("View", ["Manager", *roles], self.random.random() < 0.3)
            obj.reindexObjectSecurity()

    def date(self, key):
        field = self.random.choice(["effective_date", "expiration_date"])
        days = self.random.choice([-2, 2, None])
        self.editor.edit(key, **{field: days and DateTime(time.time() + days * DAY)})

    def retitle(self, key):
        self.editor.edit(key, title=self.name())

    def move(self, key):
        self.editor.move(key, self.folder(outside=key))

    def copy(self, key):
        self.editor.copy(key, self.folder(outside=key))

    def rename(self, key):
        self.editor.rename(key, self.name())

    def delete(self, key):
        self.editor.delete(key)

    def regroup(self):
        group = self.random.choice(GROUPS)
        others = [name for name in USERS + GROUPS if name != group]
        self.editor.set_members(group, f"only-{group}", *self.random.sample(others, 2))

    def assign_role(self):
        name, roles = self.random.choice(USERS + GROUPS), self.random.sample(GLOBAL_ROLES, 1)
        with self.editor.editing() as site:
            roles = roles if self.random.random() < 0.5 else []
            site.acl_users.portal_role_manager.assignRolesToPrincipal(roles, name)


def ask_plone(editor, name):
    """The titles that this user may view and would find, and the grants of the user's request."""
    with editor.editing() as site:
        root_users, catalog = site.getPhysicalRoot().acl_users, site.portal_catalog
        if name is None:
            user = root_users._createAnonymousUser(root_users.plugins)
        else:
            user = site.acl_users.getUserById(name) or root_users.getUserById(name)
        with inside(site, user):
            dates = {} if catalog.allow_inactive({}) else {"effectiveRange": DateTime()}
            found = catalog._catalog.searchResults(path="/Plone", **dates)
            objects = [b._unrestrictedGetObject() for b in found if b.getPath() != "/Plone"]
            may = getSecurityManager().checkPermission
            return {o.UID(): o.Title() for o in objects if may("View", o)}, visitor_grants(site)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_each_receiver_holds_what_plone_lets_its_principal_read(editor, job, seed):
    site = RandomEditor(editor, seed)
    receivers = {principal: job.add_agent(principal) for principal in (*PEOPLE, EVERYTHING)}
    for _ in range(14):
        site.add()
    differing = 0
    for _ in range(14):
        for _ in range(4):
            site.step()
        everything = receivers[EVERYTHING]()
        paths = {key: path for path, key in site.content().items()}
        assert everything.keys() == paths.keys()
        active = set(site.content(effectiveRange=DateTime()).values())
        views = set()
        for principal, name in PEOPLE.items():
            titles, grants = ask_plone(editor, name)
            held = receivers[principal]()
            assert {key: record.title for key, record in held.items()} == titles, principal
            for key, record in held.items():
                above = [k for k in titles if paths[key].startswith(f"{paths[k]}/")]
                assert list(record.containers) == sorted(above, key=paths.get)
                assert all(each.title == titles[each.key] for each in record.path)
                assert {k for k in above if everything[k].public} <= {a.key for a in record.path}
                assert paths[key].removeprefix("/Plone") in record.url
            for key in titles:
                assert {each.key for each in everything[key].path} <= titles.keys(), principal
            # A search that filters by `readers` shows no more than Plone, and as much of all
            # that is within its dates.
            by_readers = {key for key, record in everything.items() if grants & {*record.readers}}
            assert titles.keys() & active <= by_readers <= titles.keys(), principal
            for each in (grants, job.ask("grants", principal)):
                matched = {key for key, record in everything.items() if grants_match(each, record)}
                assert matched == titles.keys(), principal
            views.add(frozenset(titles))
        differing = max(differing, len(views))
    assert differing >= 4, "The principals were too alike to prove much."


@pytest.mark.outside
def test_each_readers_view_of_opensearch_is_what_plone_shows_them(editor, job, opensearch):
    site, settings = RandomEditor(editor, 4), {"url": opensearch.url, "index": "views"}
    job.manager.add_agent("all", "opensearch", principal=EVERYTHING, settings=settings)
    for action in [site.add, *[site.step] * 6]:
        for _ in range(12):
            action()
        assert not job.call(job.manager.run, "all").error
        for principal, name in PEOPLE.items():
            titles, grants = ask_plone(editor, name)
            first, second = ({"terms": {f"pushsync.audience_{n}": sorted(grants)}} for n in (0, 1))
            restricted = {"term": {"pushsync.restricted_by": "audience_1"}}
            unmet = {"bool": {"filter": restricted, "must_not": second}}
            found = opensearch.search("views", {"bool": {"filter": first, "must_not": unmet}})
            assert {key: record["title"] for key, record in found.items()} == titles, principal


def test_an_expired_page_is_found_by_who_has_one_right_by_group_and_one_by_role(editor, job):
    key = editor.add("plan", state="private", expiration_date=DateTime() - 1)
    with editor.editing() as site:
        site._addRole("Curator")
        site.manage_role("Curator", ["Access inactive portal content"])
        site.acl_users.portal_role_manager.updateRolesList()
    for name, *roles in (("both", "Curator"), ("viewer",), ("curator", "Curator")):
        editor.add_user(name, *roles)
    editor.set_members("staff", "both", "viewer")
    editor.share(key, "staff", "Reader")
    record = job.add_agent(EVERYTHING)()[key]
    names = ("both", "viewer", "curator")
    found = [name for name in names if grants_match(job.ask("grants", f"user:{name}"), record)]
    assert found == [name for name in names if key in ask_plone(editor, name)[0]] == ["both"]
    with editor.editing() as site:
        site.manage_role("Curator", [])


def test_a_group_reads_an_intranet_once_it_has_the_role_member(editor, job):
    with editor.editing() as site:
        site.portal_workflow.setChainForPortalTypes(["News Item"], ["intranet_workflow"])
    key = editor.add("memo", type="News Item", state="internally_published")
    editor.set_members("staff")
    held = job.add_agent("group:staff")
    assert key not in held()
    with editor.editing() as site:
        site.portal_groups.editGroup("staff", roles=["Member"])
        site.portal_workflow.setChainForPortalTypes(["News Item"], "(Default)")
    assert key in held()


def test_effective_and_expiry_dates_take_effect_with_no_edit(editor, job, monkeypatch):
    now = time.time()
    key = editor.add(
        "offer", effective_date=DateTime(now + 600), expiration_date=DateTime(now + 1200)
    )
    public, manager = job.add_agent(ANONYMOUS), job.add_agent("user:admin")
    for later, is_public in ((0, False), (700, True), (1300, False)):
        monkeypatch.setattr(editor.host, "now", lambda later=later: time.time() + later)
        assert (key in public()) == manager()[key].public == is_public


def test_a_date_or_a_state_that_hides_a_page_is_named(editor, job):
    hidden = {
        "It expired at 2020-03-01 12:00+0000.": {"expiration_date": DateTime("2020/3/1 12:00 UTC")},
        "It is not published until 2090-03-01 00:00+0000.": {
            "effective_date": DateTime("2090/3/1 UTC")
        },
        'Its state is "private".': {"state": "private"},
    }
    for number, (sentence, fields) in enumerate(hidden.items()):
        assert job.ask("restriction", editor.add(f"page-{number}", **fields)) == sentence


def test_a_global_role_is_noticed_though_it_sends_no_event(editor, job):
    editor.add_user("ann")
    key, held = editor.add("minutes", state="private"), job.add_agent("user:ann")
    for roles in (["Reader"], []):
        with editor.editing() as site:
            site.acl_users.portal_role_manager.assignRolesToPrincipal(roles, "ann")
        assert (key in held()) == bool(roles)


def test_a_deleted_user_reads_no_more_than_anonymous(editor, job):
    editor.add_user("ann")
    public, shared = editor.add("public"), editor.add("shared", state="private")
    editor.share(shared, "ann", "Reader")
    held = job.add_agent("user:ann")
    assert held().keys() == {public, shared}
    with editor.editing() as site:
        site.acl_users.userFolderDelUsers(["ann"])
    assert held().keys() == {public}


def test_a_directory_that_is_down_withdraws_nothing(editor, job, monkeypatch):
    def unreachable(*arguments, **options):
        raise RuntimeError("The LDAP server is down.")

    key = editor.add("minutes", state="private")
    monkeypatch.setattr(GroupManager, "enumerateGroups", unreachable)
    with pytest.raises(PushSyncError, match="LDAP server is down"):
        job.ask("inspect", [key], EVERYTHING)
    monkeypatch.undo()


def test_the_picker_finds_users_and_groups(editor, job):
    editor.add_user("revere")
    assert dict(job.ask("principals", "rev", 10)).keys() == {"group:Reviewers", "user:revere"}
    unasked = dict(job.ask("principals", "", 10))
    assert ("group:Reviewers" in unasked, "user:revere" in unasked) == (True, False)
