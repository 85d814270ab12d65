"""Searches of a running sample site: through each interface, and with what makes them hard."""

import subprocess
from functools import partial
from io import BytesIO
from itertools import islice
from statistics import median

from benchmarks._running import PUSHSYNC, running_site, wait_until
from benchmarks._sites import TALKS_AN_EVENT, programme
from benchmarks.editing import seconds
from benchmarks.search import WORDS
from benchmarks.table import Row
from pushsync_plugin.fulltext.request import DEEPEST_HIT, LONGEST_QUERY
from pushsync_plugin.search import search_state

ODD = ('"(((', "a* b* c* d* e*", "-the -a -of", "pacakge maneger relaese", "C++ 東京 l'x \\ title:")
GROUPS = 1000
FILES, FILE_SIZE = 10, 900_000
REPEATS = 5


def measure(scale):
    size = max(12_000, int(100_000 * scale))
    abstracts = [entry["description"] for entry in programme(3000) if "description" in entry]
    with running_site(programme(size)) as site:
        host = site.host
        host.edit(partial(_furnish, text=" ".join(abstracts)[:FILE_SIZE] + " lastword"))
        wait_until(lambda: search_state(host).serving and host.search("lastword").total == FILES)
        site.let_jobs_finish()

        def from_python(words, principal="anonymous", **options):
            assert host.search(words, principal, **options).fallback is None

        def from_page(words):
            site.call("GET", "/search", params={"q": words})

        def as_command(*arguments):
            command = [*PUSHSYNC, "--host", f"demo:{host.folder}", *arguments]
            subprocess.run(command, capture_output=True, check=True)

        def row(work, search, searches=WORDS, against="a usual search from Python", base=None):
            times = _rounds(search, searches)
            spread = f"{min(times) * 1000:.0f} to {max(times) * 1000:.0f}"
            detail = f"{median(times) * 1000:.0f} ms ({spread}), among {size:,} records"
            ratio = median(times) / median(base or _rounds(from_python, WORDS))
            return Row(f"Time of a search {work}", against, ratio, None, False, detail)

        yield row("on the site's page", from_page)
        start_up = _rounds(as_command, ["status"])
        by_command = partial(as_command, "search", "find")
        yield row("on the command line", by_command, WORDS[:1], "`pushsync status`", start_up)
        long = [each[:LONGEST_QUERY] for each in islice(abstracts, 6)]
        yield row("for a pasted abstract", from_python, long)
        yield row("with signs, slips and wildcards", from_python, ODD)
        last_page = partial(from_python, page=DEEPEST_HIT // 10)
        yield row("for the last page", last_page, ["the"])
        yield row(f"by a member of {GROUPS:,} groups", partial(from_python, principal="user:many"))
        yield row(f"that finds {FILES} long files, by their last word", from_python, ["lastword"])

        at_rest = _rounds(from_page, WORDS)
        host.manager.rebuild("search")
        wait_until(lambda: _backlog(host))
        yield row("on the page while the index is rebuilt", from_page, WORDS, "at rest", at_rest)
        assert _backlog(host), "The rebuild ended before the searches."


def _furnish(editor, text):
    for number in range(GROUPS):
        editor.set_members(f"group{number}", ["many"])
        event, talk = divmod(number, TALKS_AN_EVENT)
        editor.update(f"e{event}.{talk}", read=[f"group:group{number}"])
    for number in range(FILES):
        key = f"file{number}"
        editor.put(key, {"type": "attachment", "title": "Notes", "parent": "all"})
        editor.attach(key, "notes.txt", "text/plain", BytesIO(text[number:].encode()))


def _rounds(search, searches):
    """The mean seconds of a search in each round but the first."""

    def one_round():
        return seconds(lambda: [search(words) for words in searches]) / len(searches)

    return [one_round() for _ in range(1 + REPEATS)][1:]


def _backlog(host):
    return host.manager.status("search")[0].backlog
