import pytest

from pushsync_plugin.search import SearchRequest, search, switch_on, visitor_for


class Searched:
    """A site in memory with search on, whose job runs only when it is told to."""

    def __init__(self, host):
        self.host = host
        self.index = host.data_dir / "search.tantivy"
        host.set_group("staff", ["ann"])
        host.manager.add_agent("search", "tantivy", principal="everything")
        switch_on(host, "search")
        self.sync()

    def sync(self):
        run = self.host.manager.run("search")
        assert not run.error
        self.wait(2)

    def wait(self, seconds):
        self.host.skew += seconds

    def search(self, words, who="anonymous", **options):
        request = SearchRequest(words=words, **options)
        return search(self.host, request, visitor_for(self.host, who))

    def found(self, words, who="anonymous", **options):
        return sorted(hit.key for hit in self.search(words, who, **options).hits)


@pytest.fixture
def site(host):
    return Searched(host)
