"""Conformance suites for third parties' agents and hosts. They need pytest."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.agents", f"{__name__}.engines", f"{__name__}.hosts")

from pushsync_plugin.testing.agents import AgentConformance, Receiver  # noqa: E402
from pushsync_plugin.testing.engines import EngineConformance  # noqa: E402
from pushsync_plugin.testing.hosts import HostConformance  # noqa: E402
from pushsync_plugin.testing.site import Site  # noqa: E402

__all__ = ["AgentConformance", "EngineConformance", "HostConformance", "Receiver", "Site"]
