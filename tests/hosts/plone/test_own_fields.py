"""What a site's own types, indexes and add-ons put into records."""

from contextlib import ExitStack

import pytest
from borg.localrole.interfaces import ILocalRoleProvider
from plone.app.contenttypes.interfaces import IDocument
from plone.app.dexterity.textindexer.interfaces import IDynamicTextIndexExtender
from plone.dexterity.interfaces import IDexterityContent
from plone.indexer import indexer
from plone.indexer.interfaces import IIndexer
from Products.ZCatalog.interfaces import IZCatalog
from zope.component import getGlobalSiteManager
from zope.interface import Interface, alsoProvides

from pushsync_plugin.hosts.plone.interfaces import IRecordHook
from pushsync_plugin.hosts.plone.profile import PACKAGE
from pushsync_plugin.hosts.plone.sites import INDEXES
from pushsync_plugin.records import ANONYMOUS, EVERYTHING
from tests.hosts.plone.test_records import load

COURSE = """
<field name="level" type="zope.schema.Choice" indexer:searchable="true">
    <values><element key="adv">Advanced</element></values></field>
<field name="topics" type="zope.schema.List" indexer:searchable="true">
    <value_type type="zope.schema.TextLine"/></field>
<field name="code" type="zope.schema.Int" indexer:searchable="true"/>
<field name="tutor" type="zope.schema.TextLine"/>
<field name="grade" type="zope.schema.TextLine" indexer:searchable="true"
    security:read-permission="cmf.ManagePortal"/>"""


class IMarked(Interface):
    pass


@pytest.fixture
def register():
    """Register an adapter or a utility until the test ends."""
    registry = getGlobalSiteManager()
    with ExitStack() as stack:

        def register(kind, *registration):
            getattr(registry, f"register{kind}")(*registration)
            stack.callback(getattr(registry, f"unregister{kind}"), *registration)

        yield register


@pytest.fixture
def course(editor):
    editor.define_type("Course", COURSE, behaviors=["plone.textindexer"])
    fields = {"level": "adv", "topics": ["optics", "lasers"], "code": 471, "tutor": "Noor"}
    return editor.add("course", type="Course", grade="failed", **fields)


def test_the_text_has_all_that_plone_finds_but_guarded_fields(editor, job, register, course):
    def extender(obj):
        return lambda: f"{obj.tutor} {(obj.grade or '').upper()}"

    register("Adapter", extender, [IDexterityContent], IDynamicTextIndexExtender, "ours")
    editor.edit(course)
    with editor.editing() as site:
        indexed = site.portal_catalog.getIndexDataForUID("/Plone/course")["SearchableText"]
    words = set(load(job, course).text.lower().split())
    assert words == set(indexed) - {"course", "failed"} >= {"advanced", "lasers", "471", "noor"}


def test_a_link_is_found_by_its_address(editor, job):
    key = editor.add("link", type="Link", remoteUrl="https://tides.example.org")
    assert load(job, key).text == "https://tides.example.org"


def test_an_add_ons_own_indexer_adds_its_new_words(editor, job, register):
    words = indexer(IMarked)(lambda obj: f"{obj.title} tides")
    register("Adapter", words, [IMarked, IZCatalog], IIndexer, "SearchableText")
    plain, marked = editor.add("plain"), editor.add("marked")
    with editor.editing() as site:
        alsoProvides(site["marked"], IMarked)
    records = job.ask("load", [plain, marked], ANONYMOUS)
    assert (records[plain].text, records[marked].text) == ("", "tides")
    with editor.editing() as site:
        site._delObject("marked")


def test_chosen_indexes_are_sent_and_guarded_fields_stay_guarded(editor, job, register, course):
    shouted = indexer(IDexterityContent)(lambda obj: obj.grade.upper())
    register("Adapter", shouted, [IDexterityContent, IZCatalog], IIndexer, "shouted")
    page, held = editor.add("page"), job.add_agent(EVERYTHING)
    assert held()[page].extra.items() >= {"review_state": "published", "Creator": "admin"}.items()
    added = ["topics", "grade", "shouted"]
    with editor.editing() as site:
        for name in added:
            site.portal_catalog.addIndex(name, "KeywordIndex")
        site.portal_registry[INDEXES] = [*added, "misspelt"]
    assert held()[course].extra["topics"] == ["optics", "lasers"]
    assert "failed" not in repr(held()[course]).lower()
    assert held()[page].extra.keys() == {"created", "modified", "words"}
    with editor.editing() as site:
        site["course"].manage_permission("View", ["Manager"], acquire=False)
        site["course"].reindexObjectSecurity()
    assert held()[course].extra.items() >= {"grade": "failed", "shouted": "FAILED"}.items()
    with editor.editing() as site:
        site.portal_catalog.manage_delIndex(added)


def test_local_roles_that_an_add_on_computes_are_asked_for_each_object(editor, job, register):
    class Assignee:
        def __init__(self, obj):
            self.getAllRoles = lambda: [(obj.getId(), ["Reader"])]
            self.getRoles = lambda name: ["Reader"] if name == obj.getId() else []

    keys = {name: editor.add(name, state="private") for name in ("ann", "bo")}
    register("Adapter", Assignee, [IDocument], ILocalRoleProvider, "assignee")
    facts = job.ask("inspect", list(keys.values()), EVERYTHING)
    named = [{"user:ann", "user:bo"} & {*facts[key].readers} for key in keys.values()]
    assert named == [{"user:ann"}, {"user:bo"}]


def test_a_hook_adds_fields_and_vetoes(editor, job, register, course):
    class Hook:
        def vetoes(self, obj):
            return "draft" in obj.Subject()

        def fields(self, obj):
            return {name: getattr(obj, name, None) for name in ("tutor", "grade")}

    register("Utility", Hook(), IRecordHook, "ours")
    held = job.add_agent(ANONYMOUS)
    assert held()[course].extra.items() >= {"tutor": "Noor", "grade": None}.items()
    editor.edit(course, subject=("draft",))
    assert course not in held()


def test_a_site_of_the_first_release_gets_the_setting_by_its_upgrade_step(editor, job):
    key, profile = editor.add("page"), f"{PACKAGE}:default"
    with editor.editing() as site:
        del site.portal_registry.records[INDEXES]
        site.portal_setup.setLastVersionForProfile(profile, "1")
    assert load(job, key).extra["review_state"] == "published"
    with editor.editing() as site:
        site.portal_setup.upgradeProfile(profile)
        assert site.portal_registry[INDEXES] == ["review_state", "Creator"]
    assert load(job, key).url.startswith("https://")
