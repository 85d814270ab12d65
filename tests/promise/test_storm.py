import pytest

from tests.promise.storm import is_kept, weather


@pytest.mark.outside
@pytest.mark.timeout(900)
def test_nothing_is_lost_or_leaked_and_no_editor_conflicts_while_workers_are_killed(tmp_path):
    figures = weather(tmp_path, rounds=2, edits=3000, kills=10)
    assert figures["records_compared"] > 500
    assert is_kept(figures), figures
