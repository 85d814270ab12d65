import pytest


@pytest.fixture
def site(host):
    """A category with an event with a talk, and a staff group."""
    host.set_group("staff", ["u"])
    host.category("cat")
    host.put("event", "cat", type="event")
    host.put("talk", "event")
    return host
