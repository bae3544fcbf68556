"""What the annotations on a kernel's parameters mean. Every argument travels as one 64-bit word."""

from __future__ import annotations

import array
from collections.abc import Iterable
from typing import Any, TypeAlias

from rushlight.codegen.memory import Pointer
from rushlight.codegen.types import Type, float64, int64, uint8
from rushlight.codegen.values import Value

# These differ only in name, which is how the compiler tells them apart. A plain `Pointer` is to `element` values.
Index: TypeAlias = Value
Real: TypeAlias = Value
Indices: TypeAlias = Pointer
Reals: TypeAlias = Pointer
Address: TypeAlias = Pointer
Field: TypeAlias = Any

POINTEES = {"Indices": int64, "Reals": float64, "Address": uint8}


class Table(int):
    """The address of a list of 64-bit integers, which it keeps alive. Pass it for an `Indices` parameter."""

    words: array.array[int]
    members: list[int]

    def __new__(cls, numbers: Iterable[int]) -> Table:
        members = list(numbers)
        words = array.array("q", members)
        table = super().__new__(cls, words.buffer_info()[0])
        table.words, table.members = words, members  # a member may be a table too
        return table


class Record:
    """Named integers that reach a kernel as one argument. Annotate each field as `Field`.

    The planner sets the fields to Python integers and passes `record.table()`, or to a GPU the record itself; in the
    kernel they are values.
    """

    pointer: Pointer

    def __init__(self, **fields: int) -> None:
        vars(self).update(fields)

    @classmethod
    def fields(cls) -> list[str]:
        """The fields' names, those of base classes first."""
        ancestors = cls.__mro__[: cls.__mro__.index(Record)]
        return [name for ancestor in reversed(ancestors) for name in ancestor.__annotations__]

    def values(self) -> list[int]:
        """The fields' values, in order."""
        return [getattr(self, name) for name in self.fields()]

    def table(self) -> Table:
        """The fields' values, in the form that a launch takes."""
        return Table(self.values())

    def __getattr__(self, name: str) -> Any:
        # Loading at each use, not once at entry, spares the registers of a kernel with many fields.
        if "pointer" not in vars(self) or name not in self.fields():
            raise AttributeError(f"{type(self).__name__} has no field {name!r} set")
        return self.pointer[self.fields().index(name)]


class Arguments:
    """Reads a kernel's arguments in order. As the last parameter, it gives a kernel any number of them."""

    def __init__(self, words: Pointer) -> None:
        self._words = words
        self.signature = ""

    def _next(self, letter: str) -> Pointer:
        self.signature += letter
        return self._words + (len(self.signature) - 1)

    def run(self, count: int) -> Pointer:
        """The next `count` indices, where they lie."""
        self.signature += "i" * count
        return self._words + (len(self.signature) - count)

    def index(self) -> Value:
        """The next argument, an int64."""
        return self._next("i")[0]

    def real(self) -> Value:
        """The next argument, a float64."""
        return self._next("f").cast(float64)[0]

    def pointer(self, type: Type) -> Pointer:
        """The next argument, the address of values of `type`."""
        return Pointer.at(self.index(), type)
