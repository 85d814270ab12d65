"""The content that an address shows, as a person would paste it."""

from typing import Any
from urllib.parse import unquote, urlsplit

from plone.app.redirector.interfaces import IRedirectionStorage
from zope.component import getUtility

from pushsync_plugin.hosts.plone.catalog import Catalog
from pushsync_plugin.hosts.plone.sites import public_url

_VIEWS = frozenset({"view", "edit", "contents", "folder_contents", "sharing", "at_download"})


def key_for_url(site: Any, catalog: Catalog, url: str) -> str | None:
    """The scheme, the server and the views at its end make no difference."""
    url = url.strip()
    try:
        address = urlsplit(url if "://" in url or url.startswith("/") else f"//{url}")
    except ValueError:
        return None
    steps = [step for step in unquote(address.path).split("/") if step not in ("", "++api++")]
    if "resolveuid" in steps[:-1]:
        return steps[steps.index("resolveuid") + 1]
    for top in (urlsplit(public_url(site)).path, "/".join(site.getPhysicalPath()), ""):
        path = "".join(f"/{step}" for step in steps)
        if path.startswith(f"{top}/") and (key := _key_at(site, catalog, path.removeprefix(top))):
            return key
    return None


def _key_at(site: Any, catalog: Catalog, path: str) -> str | None:
    above = path
    views: list[str] = []
    while above and not catalog.key_at(above):
        above, _, step = above.rpartition("/")
        views.insert(0, step)
    if above and (not views or views[0] in _VIEWS or views[0].startswith(("@", "++"))):
        return catalog.key_at(above)
    # Plone leads from the former address of what was moved or renamed.
    prefix = "/".join(site.getPhysicalPath())
    moved_to = getUtility(IRedirectionStorage).get(prefix + path.removesuffix("/view"), "")
    return catalog.key_at(moved_to.removeprefix(prefix))
