import orjson
import pytest
from click.testing import CliRunner

from pushsync_plugin.cli import commands_for
from pushsync_plugin.quality import FieldCheck, register_check
from pushsync_plugin.quality.report import last_report
from tests.memory_receiver import attach


@pytest.fixture
def pushsync(host, monkeypatch):
    monkeypatch.delenv("PUSHSYNC_BROKER", raising=False)
    host.put("a", title="TBD")
    host.put("b", title="Café")
    receiver = attach(host)
    yield lambda *words: CliRunner().invoke(commands_for(lambda: host), ["check", *map(str, words)])
    assert receiver.traffic == []


def test_it_prints_the_checks_that_found_something(pushsync):
    result = pushsync("search")
    assert result.exit_code == 0
    assert result.stdout.startswith("Checked 2 records as anonymous")
    assert "field no-placeholder 50% 1" in " ".join(result.stdout.split())
    assert "has-title" not in result.stdout


def test_it_gives_json_and_html_together(pushsync, tmp_path):
    result = pushsync("search", "--json", "--html", tmp_path / "report.html")
    checks = {each["name"]: each for each in orjson.loads(result.stdout)["checks"]}
    assert checks["no-placeholder"]["pass_rate"] == 0.5
    assert checks["no-placeholder"]["failing"][0]["record"]["url"] == "http://localhost/a"
    assert ">Café</a>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_last_report_is_given_again_without_a_check(host, pushsync):
    first = pushsync("search", "--json").stdout
    host.put("c")
    assert pushsync("search", "--json", "--last").stdout == first


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["serach"], 'Did you mean "search"'),
        (["search", "--last"], "has no report"),
        (["search", "--html", "no/such/folder.html"], "no/such is no folder"),
        (["search", "--html", f"{__file__}/report.html"], "is no folder"),
        (["search", "--html", "."], "is a directory"),
        (["search", "--celery"], "PUSHSYNC_BROKER"),
    ],
)
def test_wrong_usage_gets_one_line_and_checks_nothing(host, pushsync, words, cause):
    result = pushsync(*words)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
    assert last_report(host, "search") is None


def test_a_broken_check_is_an_exit_status_of_1_beside_the_report(pushsync):
    class Broken(FieldCheck):
        name, title, fields = "broken", "Broken", ("title",)

        def fault(self, value):
            raise ValueError("no luck")

    register_check(Broken)
    result = pushsync("search", "--json")
    assert (result.exit_code, orjson.loads(result.stdout)["records"]) == (1, 2)
    assert 'The check "broken" did not work. It broke 2 times' in result.stderr
