"""The base class of every processor. `interfaces.IProcessor` says what each part promises."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from zope.interface import implementer

from pushsync_plugin.interfaces import IProcessor
from pushsync_plugin.records import Record


@implementer(IProcessor)
class Processor(ABC):
    title: ClassVar[str] = ""
    reads: ClassVar[tuple[str, ...]] = ()
    writes: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def takes(cls, record: Record) -> bool:
        return True

    @abstractmethod
    def process(self, record: Record) -> Mapping[str, Any]: ...
