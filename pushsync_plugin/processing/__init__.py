"""Processors: add-ons that fill in a record's fields, such as the text of its file."""

from pushsync_plugin.processing.base import Processor
from pushsync_plugin.processing.registry import register_processor

__all__ = ["Processor", "register_processor"]
