"""Settings, principals and names as people type them."""

import pytest

from pushsync_plugin.control.origin import WEB
from pushsync_plugin.errors import EditConflict, UsageError
from tests.memory_host import MemorySnapshot
from tests.memory_receiver import attach


@pytest.mark.parametrize(
    ("key", "typed", "name", "value"),
    [
        ("Every", "0,5", "every", 0.5),
        ("every", " 5 Min ", "every", 300),
        ("limit", "10,000", "limit", 10_000),
        ("max-record-size", "2MiB", "max_record_size", 2 * 2**20),
        ("omit", "People; description,", "omit", ("people", "description")),
        ("rules", "added, image/*\r\n\r\ntype:event", "rules", ("added, image/*", "type:event")),
    ],
)
def test_a_typed_value_reads_as_the_clean_one(host, key, typed, name, value):
    attach(host, **{key: typed})
    assert host.manager.describe("search").settings[name] == value


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent_type": "webhok"}, 'No agent type "webhok". Did you mean "webhook"'),
        ({"principal": "group:staf"}, 'No group "staf". Did you mean "staff"'),
        ({"principal": "staff"}, "not anonymous, everything"),
        ({"name": "../x"}, "will not do as a name"),
        ({"bach": 1}, 'No setting "bach". Did you mean "batch"'),
        ({"batch": "0"}, "at least 1"),
        ({"batch": "1.5"}, "not a whole number"),
        ({"every": "nan"}, "not a time"),
        ({"url": ""}, '"url" is required'),
        ({"omit": "key"}, 'No choice "key"'),
        ({"under": "nowhere"}, 'nothing with the key "nowhere"'),
        ({"outside": "*"}, r'nothing with the key "\*"'),
        ({"rules": "addded"}, 'Did you mean "added"'),
        ({"rules": "event"}, r"type:event"),
        ({"rules": ">5 parsecs"}, 'Cannot read "parsecs"'),
        ({"rules": ">5MB <1MB"}, "No size fits"),
        ({"rules": "images/*"}, r'Did you mean "image/\*"'),
        ({"max_record_size": "1.000"}, "could mark thousands"),
        ({"secret": "env:HOME"}, "must start with PUSHSYNC_"),
    ],
)
def test_bad_input_names_the_cause_and_changes_nothing(host, options, message):
    host.set_group("staff", ["u"])
    last_commit = host.db.lastTransaction()
    with pytest.raises(UsageError, match=message):
        attach(host, **options)
    assert host.db.lastTransaction() == last_commit


@pytest.mark.parametrize(("typed", "code"), [("German", "de"), ("pt_BR", "pt_BR"), ("pl", "pl")])
def test_a_language_is_typed_as_its_code_or_its_name(host, typed, code):
    host.manager.add_agent("index", "tantivy", settings={"language": typed})
    assert host.manager.describe("index").settings["language"] == code
    with pytest.raises(UsageError, match='"Deutsch" is no code of a language'):
        host.manager.update_agent("index", settings={"language": "Deutsch"})


def test_a_rule_may_name_only_types_that_the_site_has(host, monkeypatch):
    monkeypatch.setattr(MemorySnapshot, "record_types", lambda _: ["event", "News Item"])
    attach(host, rules='type:Event; type:"news item"')
    with pytest.raises(UsageError, match=r'No record type "events". Did you mean "event"'):
        host.manager.update_agent("search", settings={"rules": "type:events"})


def test_a_secret_is_never_described_and_a_variable_is_read_by_the_job(host, monkeypatch):
    host.put("talk")
    attach(host, secret="hunter2")
    assert "hunter2" not in repr(host.manager.describe("search"))
    host.manager.update_agent("search", settings={"secret": "env:PUSHSYNC_KEY"})
    assert "PUSHSYNC_KEY" in host.manager.run("search").error
    monkeypatch.setenv("PUSHSYNC_KEY", "hunter2")
    assert host.manager.run("search").sent == 1


def test_printing_an_agents_settings_shows_no_secret(host):
    attach(host, secret="hunter2")
    with host.manager.open_agent("search") as agent:
        assert agent.settings.secret == "hunter2"
        assert "hunter2" not in f"{agent.settings} {agent.settings!r}"


def test_through_the_web_a_new_address_needs_the_secret_again(host):
    attach(host, secret="hunter2")
    with pytest.raises(UsageError, match="type this secret again"):
        host.manager.update_agent("search", settings={"url": "other"}, origin=WEB)


def test_through_the_web_a_path_stays_in_the_data_folder(host):
    with pytest.raises(UsageError, match="data folder"):
        host.manager.add_agent("index", "sqlite", settings={"path": "../x.db"}, origin=WEB)


def test_an_edit_of_an_older_revision_is_refused(host):
    attach(host)
    seen = host.manager.describe("search").revision
    host.manager.update_agent("search", settings={"batch": 5}, revision=seen)
    with pytest.raises(EditConflict):
        host.manager.update_agent("search", settings={"batch": 6}, revision=seen)


def test_a_path_in_the_data_folder_moves_with_it(host, tmp_path):
    host.put("talk")
    host.manager.add_agent("index", "sqlite", settings={"path": str(host.data_dir / "a/x.db")})
    host.data_dir = tmp_path / "renamed"
    assert host.manager.run("index").sent == 1
    assert (tmp_path / "renamed/a/x.db").exists()
