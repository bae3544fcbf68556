"""Tuples of results whose members also have names."""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rushlight.core.tensor import Tensor

defined: dict[str, type[NamedResult]] = {}


class NamedResult(tuple[Tensor, ...]):
    """The base of the classes in `rushlight.return_types`. Each is made from one sequence."""

    __slots__ = ()
    __match_args__: ClassVar[Any] = ()
    n_fields: ClassVar[int] = 0

    def __new__(cls, members: Iterable[Any]) -> Self:
        self = tuple.__new__(cls, members)
        if len(self) != cls.n_fields:
            raise TypeError(f"return_types.{cls.__name__} takes {cls.n_fields} members, but got {len(self)}")
        return self

    def __repr__(self) -> str:
        members = ",\n".join(f"{name}={member!r}" for name, member in zip(self.__match_args__, self))
        return f"torch.return_types.{type(self).__name__}(\n{members})"

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Tensor: ...


def return_type(name: str, *fields: str) -> type[NamedResult]:
    """Define `rushlight.return_types.<name>`: `return_type("max", "values", "indices")((values, indices))`."""
    members = {field: property(itemgetter(number), doc=f"Item {number}.") for number, field in enumerate(fields)}
    counts = {"n_fields": len(fields), "n_sequence_fields": len(fields), "n_unnamed_fields": 0}
    namespace = {"__slots__": (), "__module__": "rushlight.return_types", "__match_args__": fields}
    namespace["__doc__"] = f"The tuple `({', '.join(fields)})`."
    defined[name] = type(name, (NamedResult,), {**namespace, **counts, **members})
    return defined[name]
