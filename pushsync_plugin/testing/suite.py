"""Tests that apply only to some agents or hosts are left out of the others' runs, not skipped."""

from collections.abc import Callable
from typing import Any, TypeVar

Test = TypeVar("Test", bound=Callable[..., None])


def only_if(applies: Callable[[Any], object]) -> Callable[[Test], Test]:
    """`applies` is given the subclass of the suite."""

    def mark(test: Test) -> Test:
        vars(test)["applies"] = applies
        return test

    return mark


class Suite:
    def __init_subclass__(cls) -> None:
        defined = {
            name: member
            for base in reversed(cls.__mro__)
            for name, member in vars(base).items()
            if name.startswith("test_") and member is not None
        }
        for name, test in defined.items():
            if hasattr(test, "applies"):
                setattr(cls, name, test if test.applies(cls) else None)
