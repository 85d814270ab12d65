"""Wraps three methods of Plone's catalog, which has no other hook that leaves no trace."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from Products.CMFPlone.CatalogTool import CatalogTool

from pushsync_plugin.hosts.plone import events


def apply(event: Any) -> None:
    _wrap(CatalogTool, "catalog_object", events.cataloguing)
    _wrap(CatalogTool, "uncatalog_object", events.uncataloguing)


def _wrap(owner: type, name: str, around: Callable[..., Any]) -> None:
    """`around` gets the method itself, and then its arguments."""
    method = getattr(owner, name)

    @wraps(method)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        return around(method, *arguments, **options)

    setattr(owner, name, wrapper)
