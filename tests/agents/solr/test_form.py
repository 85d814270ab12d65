import pytest

from tests.admin.client import add_through_the_form

pytestmark = pytest.mark.outside


def test_the_form_sets_up_an_agent_that_fills_its_index(host, standalone, index):
    add_through_the_form(host, "solr", {"url": standalone.url, "index": index})
    assert len(standalone.search(index)) == 1
