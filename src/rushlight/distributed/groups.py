"""Making groups of a job's ranks, and asking about them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from rushlight.distributed import schedules
from rushlight.distributed.backends import backend_name
from rushlight.distributed.process_group import ProcessGroup

__all__ = [
    "GroupMember", "default_pg_timeout", "destroy_process_group", "get_backend", "get_global_rank", "get_group_rank",
    "get_process_group_ranks", "get_rank", "get_world_size", "group", "is_initialized", "new_group", "new_subgroups",
    "new_subgroups_by_enumeration",
]  # fmt: skip

default_pg_timeout = timedelta(minutes=30)
_subgroups: list[ProcessGroup] = []


class GroupMember:
    """`WORLD` is the default group. `NON_GROUP_MEMBER` is what `new_group` gives to the ranks that it leaves out."""

    WORLD: Any = None
    NON_GROUP_MEMBER = -100


group = GroupMember


def is_initialized() -> bool:
    """Whether there is a default group."""
    return GroupMember.WORLD is not None


def timeout_seconds(caller: str, timeout: timedelta | None) -> float:
    if not isinstance(timeout, timedelta | None):
        raise TypeError(f"{caller}: timeout must be a datetime.timedelta, but got {timeout!r}")
    return (default_pg_timeout if timeout is None else timeout).total_seconds()


def refuse_options(caller: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise NotImplementedError(f"{caller}: {name} is not supported")


def resolve(group: Any, caller: str) -> ProcessGroup:
    """The group that an argument means, of which this rank must be a member."""
    if not is_initialized():
        raise ValueError(f"{caller}: Default process group has not been initialized: call init_process_group first")
    if is_outsider(group):
        raise ValueError(f"{caller}: this rank is not in the group")
    if not isinstance(group, ProcessGroup | None):
        raise TypeError(f"{caller}: group must be a ProcessGroup, but got {type(group).__name__}")
    if group is not None and group._is_destroyed:
        raise ValueError(f"{caller}: the group was destroyed")
    return group or GroupMember.WORLD


def is_outsider(group: Any) -> bool:
    return isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Free a group once its collectives have ended. With the default group go all the others."""
    if is_outsider(group):
        return
    found = resolve(group, "destroy_process_group")
    for each in [*_subgroups, found] if found is GroupMember.WORLD else [found]:
        each._destroy()
    _subgroups[:] = [each for each in _subgroups if not each._is_destroyed]
    if found is GroupMember.WORLD:
        GroupMember.WORLD = None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's rank in a group, or -1 if it is not in it."""
    return -1 if is_outsider(group) else resolve(group, "get_rank").rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in a group, or -1 if this one is not in it."""
    return -1 if is_outsider(group) else resolve(group, "get_world_size").size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the backend was asked for by."""
    return resolve(group, "get_backend").name()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """A group's members, as ranks of the default group."""
    return list(resolve(group, "get_process_group_ranks")._ranks)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """A member's rank in the default group."""
    found = resolve(group, "get_global_rank")
    return found._ranks[member(found, "get_global_rank", "rank", None, group_rank)]


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The rank in `group` of a rank of the default group."""
    return member(resolve(group, "get_group_rank"), "get_group_rank", "rank", global_rank, None)


def member(group: ProcessGroup, caller: str, role: str, rank: Any, group_rank: Any, default: int | None = None) -> int:
    """The group's number for a rank that is given either way."""
    if rank is None and group_rank is None:
        rank = default
    if (rank is None) == (group_rank is None):
        raise ValueError(f"{caller}: pass exactly one of {role} and group_{role}")
    if group_rank is not None:
        if operator.index(group_rank) not in range(group.size()):
            raise ValueError(f"{caller}: group_{role} is {group_rank}, but the group has {group.size()} ranks")
        return operator.index(group_rank)
    if operator.index(rank) not in group._ranks:
        raise ValueError(f"{caller}: {role} is {rank}, which is not among the group's ranks {group._ranks}")
    return group._ranks.index(operator.index(rank))


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: Any = None,
    sort_ranks: bool = True,
) -> Any:
    """A group of some ranks (by default all). Only they wait, as `use_local_synchronization` would ask."""
    world = resolve(None, "new_group")
    name, seconds = backend_name("new_group", backend or world.name()), timeout_seconds("new_group", timeout)
    refuse_options("new_group", pg_options=pg_options)
    chosen = list(world._ranks if ranks is None else map(operator.index, ranks))
    if len(set(chosen).intersection(world._ranks)) != len(chosen):
        raise ValueError(f"new_group: the ranks must differ and be below {world.size()}, but got {chosen}")
    if sort_ranks:
        chosen.sort()
    if world.rank() not in chosen:
        return GroupMember.NON_GROUP_MEMBER
    # MPI's own call would wait for ever for a rank that has ended.
    world._collective("new_group", schedules.barrier([each for each in chosen if each != world.rank()]), False, chosen)
    members = [world._members[each] for each in chosen]
    line = world._job.world.Create_group(world._job.world.group.Incl(members))
    line.Set_errhandler(world._job.mpi.ERRORS_RETURN)
    _subgroups.append(ProcessGroup(line, chosen, members, name, seconds, group_desc or "undefined"))
    _subgroups[-1]._bind(device_id)
    return _subgroups[-1]


def new_subgroups_by_enumeration(
    ranks_per_subgroup_list: Sequence[Sequence[int]],
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Groups that share no rank: this rank's own (or None), and the list of all."""
    listed = [rank for ranks in ranks_per_subgroup_list for rank in ranks]
    if not listed or len(set(listed)) != len(listed):
        raise ValueError(f"new_subgroups: needs groups that share no rank, but got {ranks_per_subgroup_list}")
    made = [new_group(ranks, timeout, backend, pg_options, group_desc=group_desc) for ranks in ranks_per_subgroup_list]
    return next((each for each in made if not is_outsider(each)), None), made


def new_subgroups(
    group_size: int | None = None,
    group: ProcessGroup | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: Any = None,
    group_desc: str | None = None,
) -> tuple[Any, list[Any]]:
    """Cut a group into runs of `group_size` ranks: this rank's own, and the list of all."""
    ranks = get_process_group_ranks(group)
    if group_size is None or group_size <= 0 or len(ranks) % group_size:
        raise ValueError(f"new_subgroups: group_size must divide {len(ranks)}, but got {group_size}")
    runs = [ranks[start : start + group_size] for start in range(0, len(ranks), group_size)]
    return new_subgroups_by_enumeration(runs, timeout, backend, pg_options, group_desc)
