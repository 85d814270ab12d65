"""Indico's search API over HTTP, with the index and with Indico's own search, in one site."""

import time
from itertools import count
from random import Random
from statistics import median, quantiles

import requests

from benchmarks import _indico_side as side
from benchmarks._indico_sites import RECORDS, REPEATS, TALKS, open_site, rounds, row, samples
from benchmarks._known_talks import known_talk_searches, real_talks, score
from benchmarks.table import Row
from tests.hosts.indico.generated_site import generate
from tests.hosts.indico.installation import eventually

OWN = "Indico's own search"
COMMON_WORDS = ("open", "source", "software", "project", "community")


class SearchPage:
    def __init__(self, site):
        self._site, self._session = site, requests.Session()

    def ask(self, words):
        query = {"q": words, "type": ["contribution", "subcontribution"]}
        reply = self._session.get(f"{self._site.installation.url}/search/api/search", params=query)
        reply.raise_for_status()
        return reply.json()

    def with_both(self, measure):
        """What `measure` gives with Indico's own search, and then with ours."""
        outcomes = []
        for on in (False, True):
            self._site.do(side.switch_search, on)
            time.sleep(2)  # Each web process follows within that time.
            outcomes.append(measure(on))
        return outcomes

    def seconds_for(self, words, own_is_slow=False):
        """If Indico's own search takes minutes, it has one round and no warm-up."""

        def one_round(on):
            began = time.perf_counter()
            answers = [self.ask(each) for each in words]
            assert all(each["results"] and (each["total"] > 0) == on for each in answers)
            return (time.perf_counter() - began) / len(words)

        def all_rounds(on):
            if own_is_slow and not on:
                return [one_round(on)] * REPEATS
            return rounds(lambda: one_round(on))

        return [*zip(*self.with_both(all_rounds), strict=True)]


def searching(postgres, scale):
    with open_site(postgres, "searched", ["pushsync"]) as site:
        installation, page = site.installation, SearchPage(site)
        generate(installation, site.category, 1, len(samples()), samples())
        site.do(side.fill_index)
        installation.start_web()
        yield from known_talks(page, scale)

        events = max(20, round(100_000 * scale / RECORDS))
        site.add_events(events)
        filling = [
            (site.do(side.fill_index), site.do(side.fill_bare_index)) for _ in range(REPEATS)
        ]
        work = f"`search on` until {site.do(side.records_of, 'search'):,} records can be found"
        yield row(work, "bare Tantivy", filling, 2.5, "{:.1f} against {:.1f} s".format, False)

        site.add_events(events * (RECORDS - TALKS) // TALKS)
        site.do(side.fill_index)
        [(talks,)] = installation.sql("SELECT count(*) FROM events.contributions")
        yield speed(f"a common word among {talks:,} talks", page.seconds_for(COMMON_WORDS * 4), 5)
        yield from freshness(site, page, scale)

        # Indico's own search begins with the newest.
        installation.sql(
            "UPDATE events.events SET protection_mode = 2 WHERE id > (SELECT event_id"
            f" FROM events.contributions WHERE id = {talks // 10}); ANALYZE events.events"
        )
        site.do(side.fill_index)
        seconds = page.seconds_for(COMMON_WORDS[:1], own_is_slow=True)
        yield speed("the same, with nine tenths protected", seconds, 200)


def speed(work, seconds, target):
    def detail(theirs, ours):
        return f"{ours * 1000:,.0f} against {theirs * 1000:,.0f} ms"

    return row(work, OWN, seconds, target, detail)


def known_talks(page, scale):
    searches = known_talk_searches(real_talks(), each=max(20, round(200 * scale)))

    def first_ten(words):
        return [f"talk-{hit['contribution_id'] - 1}" for hit in page.ask(words)["results"]]

    theirs, ours = page.with_both(lambda on: score(searches, first_ten))
    detail = f"{len(searches):,} searches; {OWN} finds {theirs.found:.0%}"
    yield Row("Indico: known talks found", "all searches", ours.found, 0.97, detail=detail)
    detail = f"{OWN} has {theirs.reciprocal_rank:.2f}"
    work = "Indico: mean reciprocal rank"
    yield Row(work, "always first", ours.reciprocal_rank, 0.9, detail=detail)


def freshness(site, page, scale):
    """With Celery and default settings, from the start of the editor's request."""
    numbers, random = count(1), Random(0)

    def until_found():
        time.sleep(random.random() / 2)
        word, began = f"w{random.getrandbits(64):x}", time.perf_counter()
        site.do(side.edit_talks, [1 + next(numbers) % len(samples())], word)
        eventually(lambda: page.ask(f'"{word}"')["total"] == 1)
        return time.perf_counter() - began

    site.do(side.run_agent, "extract")
    site.do(side.run_agent, "search")
    site.installation.start_celery()
    try:
        for _ in range(5):
            until_found()
        delays = [until_found() for _ in range(max(20, round(200 * scale)))]
    finally:
        site.installation.stop("celery")
    detail = f"{len(delays)} edits; the median is {median(delays):.2f} s"
    slow = quantiles(delays, n=100, method="inclusive")[-1]
    work = "Indico: from an edit to being found, at the 99th percentile"
    yield Row(work, "one second", slow, 1, False, detail)
