import json
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import amqp
import pytest
from click.testing import CliRunner

from pushsync_plugin.admin.dispatch import respond
from pushsync_plugin.admin.exchange import AdminRequest, Csrf
from pushsync_plugin.cli import commands_for
from pushsync_plugin.errors import ReceiverError, UsageError
from pushsync_plugin.extractors import noticeboard
from pushsync_plugin.extractors.announcements import queue_of
from pushsync_plugin.extractors.bindings import Extractors
from tests.receivers.rabbitmq import take

pytestmark = pytest.mark.outside

ROOT = Path(__file__).parents[2]
QUEUE = queue_of("previews")


@pytest.fixture
def board(host, broker, channel):
    for queue in (noticeboard.QUEUE, QUEUE):
        channel.queue_delete(queue)
    channel.queue_declare(QUEUE, durable=True, auto_delete=False)
    for category in ("physics", "maths"):
        host.category(category)
        host.put(f"{category}-talk", category, description="Three short words")
        host.put(f"{category}-slides", category, type="attachment")
    host.put("secret-slides", "physics", type="attachment", read=["group:staff"])
    Extractors(host).set_broker(broker.settings)
    return Extractors(host)


@pytest.fixture
def announce(board, channel):
    def announce(*rules, expiration=None, **fields):
        body = json.dumps({"name": "previews", "rules": rules or ["type:attachment"]} | fields)
        message = amqp.Message(body, expiration=expiration)
        channel.basic_publish_confirm(message, noticeboard.EXCHANGE)

    return announce


@pytest.fixture
def received(host, channel):
    def received():
        for name in host.manager.agent_names():
            assert not host.manager.run(name).error
        return sorted(f"{each['event']} {each['key']}" for each in take(channel, QUEUE))

    return received


def command(host, *arguments):
    return CliRunner().invoke(commands_for(lambda: host), ["extractor", *arguments])


def visit(host, path="", **form):
    method, form = "POST" if form else "GET", form | {"token": "t"}
    request = AdminRequest(method, f"extractors/{path}", "/admin", Csrf("token", "t"), form=form)
    return respond(host, request)


def test_announcing_alone_gets_nothing(host, board, announce, received):
    announce(principal="everything", queue="celery")
    assert [each.name for each in board.listen().announcements] == ["previews"]
    assert received() == host.manager.agent_names() == []
    board.bind("previews")
    assert received() == ["added maths-slides", "added physics-slides"]


def test_bindings_add_up_and_each_record_comes_once(board, announce, received):
    announce()
    board.bind("previews", ["http://localhost/physics"])
    assert received() == ["added physics-slides"]
    assert board.bind("previews", ["*", "physics"]).under == ("physics", "*")
    assert received() == ["added maths-slides"]
    board.unbind("previews", ["*"])
    assert received() == ["removed maths-slides"]
    assert board.unbind("previews", ["physics"]) is None
    assert received() == ["removed physics-slides"]
    assert board.bindings() == {}


def test_a_later_announcement_widens_no_binding(board, announce, received, channel):
    announce()
    [seen] = board.listen().announcements
    board.bind("previews", ["physics"])
    channel.queue_purge(noticeboard.QUEUE)
    announce("added changed removed")
    board.bind("previews", ["maths"])
    assert received() == ["added maths-slides", "added physics-slides"]
    with pytest.raises(UsageError, match="no longer announces"):
        board.bind("previews", offer=seen.offer)
    [now] = board.overview(board.listen())
    assert now.asks_for_other_rules
    assert board.bind("previews", offer=now.announcement.offer).under == ("physics", "maths")
    assert received() == ["added maths-talk", "added physics-talk"]


def test_two_offers_under_one_name_make_the_administrator_choose(host, announce):
    announce()
    announce("added")
    refused = command(host, "bind", "previews")
    assert (refused.exit_code, "--offer" in refused.output) == (2, True)
    listed = json.loads(command(host, "list", "--json").output)["extractors"]
    bound = command(host, "bind", "previews", "--offer", listed[1]["announcement"]["offer"])
    assert '"type:attachment"' in bound.output


def test_an_extractor_that_falls_silent_is_not_live_and_stays_bound(board, announce, channel):
    announce()
    board.bind("previews")
    channel.queue_purge(noticeboard.QUEUE)
    announce(expiration="500")
    while board.listen().announcements:  # Being read and put back must not keep it alive.
        time.sleep(0.05)
    [silent] = board.overview(board.listen())
    assert (silent.announcement, silent.binding.under) == (None, ("*",))


def test_readers_at_the_same_moment_each_hear_all(board, announce):
    for number in range(40):
        announce(name=f"extractor-{number}")
    with ThreadPoolExecutor(4) as readers:
        heard = readers.map(lambda _: len(board.listen().announcements), range(8))
    assert list(heard) == [40] * 8


def test_a_new_broker_reaches_every_binding_and_a_wrong_one_none(host, board, announce, broker):
    announce()
    agent = board.bind("previews").agent
    with pytest.raises(ReceiverError, match="ACCESS_REFUSED"):
        board.set_broker({"password": "mistaken"})
    board.set_broker({"url": f"{broker.url}/%2F"})
    assert host.manager.describe(agent).settings["url"].endswith("%2F")
    assert host.manager.run(agent).sent == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bind", "preview"], 'Did you mean "previews"'),
        (["bind", "previews", "--under", "biology"], 'nothing with the key "biology"'),
        (["bind", "previews", "--under", " "], "Name a category"),
        (["unbind", "previews"], "No bound extractor"),
        (["broker", "--set", "queue=talks"], 'No setting "queue"'),
    ],
)
def test_a_wrong_command_names_its_cause_and_binds_nothing(host, announce, arguments, cause):
    announce()
    result = command(host, *arguments)
    assert result.exit_code == 2
    assert cause in result.output
    assert not host.manager.agent_names()


def test_the_page_binds_in_one_click_and_shows_announcements_as_text(host, announce, received):
    announce(description="<script>alert(1)</script>")
    announce("aded", name="broken")
    page = visit(host).html
    assert "<script>alert" not in page
    assert "&lt;script&gt;alert" in page
    assert "Did you mean" in page
    offer = re.search(r'name="offer" value="(\w+)"', page)[1]
    assert visit(host, "bind", extractor="previews", under="maths").status == 400
    assert visit(host, "bind", extractor="previews", offer=offer, under="maths").status_code == 303
    assert received() == ["added maths-slides"]
    assert "Unbind previews from maths" in visit(host).html
    visit(host, "unbind", extractor="previews", under="maths")
    assert "still withdrawing" in command(host, "bind", "previews").output
    assert received() == ["removed maths-slides"]


def test_the_form_keeps_the_password_from_the_page_and_from_a_new_address(host, board, broker):
    page = visit(host, "broker").html
    assert broker.password not in page
    moved = {"setting-url": f"{broker.url}/", "seen": re.search(r'"seen" value="(\w+)', page)[1]}
    assert "type this secret again" in visit(host, "broker", **moved).html
    assert visit(host, "broker", **moved, **{"setting-password": broker.password}).status_code
    assert board.broker()["url"] == moved["setting-url"]


def test_the_manuals_extractor_is_listed_bound_and_fed(host, board, broker):
    example = ROOT / "examples" / "extractor" / "count_words.py"
    manual = (ROOT / "docs" / "routing.md").read_text()
    assert example.read_text() in manual
    permissions = re.search(r"rabbitmqctl (set_permissions.*?)```", manual, re.DOTALL)[1]
    broker.control("add_user", "count-words", "its-password")
    broker.control(*shlex.split(permissions.replace("\\\n", "")))
    arguments = [sys.executable, example, broker.url.replace("//", "//count-words:its-password@")]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as extractor:
        try:
            while "count-words" not in command(host, "list").output:
                assert extractor.poll() is None
                time.sleep(0.1)
            assert command(host, "bind", "count-words", "--under", "maths").exit_code == 0
            host.manager.run("extractor-count-words")
            assert extractor.stdout.readline() == "maths-talk 3\n"
            assert command(host, "unbind", "count-words").exit_code == 0
            assert extractor.stdout.readline() == "maths-talk is gone\n"
        finally:
            extractor.kill()
