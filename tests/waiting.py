import time


def eventually(condition, patience=60):
    """The condition's first true value. The patience only keeps a failure from hanging."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return value
