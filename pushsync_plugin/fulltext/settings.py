"""The setting that all agents that search have."""

from zope.schema import TextLine

from pushsync_plugin.fields import Schema


class ISearchSettings(Schema):
    language: str = TextLine(
        title="Language",
        description="The language of records that name none, as a code such as en or de. "
        "It decides which forms of a word are found.",
        default="en",
    )
