"""The variables that differ from rank to rank. `mpiexec` runs this module, which sets them and becomes the script."""

from __future__ import annotations

import json
import os

from rushlight.distributed.job import share_of_cores


def variables_of(rank: int, each_host: int) -> dict[str, str]:
    host, local_rank = divmod(rank, each_host)
    threads = os.environ.get("OMP_NUM_THREADS", share_of_cores(each_host))  # NumPy's BLAS reads it too
    values = {"RANK": rank, "ROLE_RANK": rank, "LOCAL_RANK": local_rank, "GROUP_RANK": host, "OMP_NUM_THREADS": threads}
    return {name: str(value) for name, value in values.items()}


if __name__ == "__main__":
    command = json.loads(os.environ.pop("RUSHLIGHT_COMMAND"))
    os.environ.update(variables_of(int(os.environ["PMI_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])))
    os.execvp(command[0], command)
