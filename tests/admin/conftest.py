import pytest

from tests.admin.client import Admin


@pytest.fixture
def admin(host):
    return Admin(host)
