"""What the agents for search servers share: how their indexes are named."""

import re
from hashlib import blake2b

VERSION = "pushsync_version"


def lasting_name(name: str, token: str) -> str:
    """The own name of one of the indexes that answer to `name` in turn."""
    return f"{name}-pushsync-{blake2b(token.encode(), digest_size=6).hexdigest()}"


def is_lasting_name(candidate: str, name: str) -> bool:
    return bool(re.fullmatch(f"{re.escape(name)}-pushsync-[0-9a-f]{{12}}", candidate))
