"""What is worked out from a tensor's contents, kept on its storage for as long as nothing writes to it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.runtime.allocator import PHYSICAL_BYTES
from rushlight.runtime.launch import Preparable
from rushlight.runtime.storage import Storage

_MOST_BYTES = PHYSICAL_BYTES // 16
_MOST_FORMS = 64  # of one storage
_kept: weakref.WeakSet[Storage] = weakref.WeakSet()


def prepared_form(run: Preparable, operand: Tensor, address: int) -> Storage | None:
    """Prepare an operand the second time that it is seen unchanged. So a weight in training is never kept."""
    storage, key = operand._storage, (run.form, operand._offset)
    if storage.exposed or storage.derived_at != storage.writes or len(storage.derived) > _MOST_FORMS:
        storage.derived, storage.derived_at = {}, storage.writes
    forms = storage.derived
    if key not in forms:
        forms[key] = None
    elif forms[key] is None and sum(each.nbytes for each in _kept) + operand._layout.nbytes <= _MOST_BYTES:
        forms[key] = run.prepare(address)
        _kept.add(forms[key])
    return forms[key]


def run_reusing(run: Preparable, operand: Tensor, arguments: Sequence[Any]) -> int | None:
    """Run with the operand's prepared form, if it has one."""
    prepared = prepared_form(run, operand, arguments[run.position])
    if prepared is None:
        return run.plain(*arguments)
    return run.prepared(*arguments[: run.position], prepared.address, *arguments[run.position + 1 :])
