"""How an add-on adds fields to records, or keeps an object from being sent."""

from zope.interface import Interface


class IRecordHook(Interface):
    """Register one as a named utility. It is called in jobs, and must change nothing."""

    def vetoes(obj):
        """True for an object that no agent is to get. What lies beneath it is asked on its own."""

    def fields(obj):
        """A dict for the record's `extra`. Fields that a reader may not see are unset in `obj`."""
