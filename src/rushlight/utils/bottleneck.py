"""`python -m rushlight.utils.bottleneck script.py [args]` runs a script once, and says where its time went."""

from __future__ import annotations

import cProfile
import pstats
import re
import sys
import time
from pathlib import Path

from rushlight.autograd.events import duration
from rushlight.autograd.profiler import profile
from rushlight.compat import runner

USAGE = "usage: python -m rushlight.utils.bottleneck script.py [args ...]"
_ROWS = 15


def _report(operators: profile, python: cProfile.Profile, whole: float) -> None:
    events = operators.key_averages()
    parts = {"operators and labelled blocks": events.self_cpu_time_total, "compiling kernels": events.compile_time}
    parts["other Python"] = whole - sum(parts.values())
    print(f"\nThe script took {duration(whole)}. Measuring adds to Python's time, so also to that of small operators.")
    for name, spent in parts.items():
        print(f"{duration(spent):>12} {spent / whole:6.1%}  {name}")
    print(f"\n{events.table('self_cpu_time_total', _ROWS, header='Operators, by their own time')}")
    print("Python functions outside rushlight, by their time with all that they call")
    hidden = "|".join(map(re.escape, [f"{Path(__file__).parents[1]}/", "<frozen ", "{"]))
    pstats.Stats(python).sort_stats("cumulative").print_stats(f"^(?!{hidden})", _ROWS)


def main(arguments: list[str]) -> None:
    """Run the script as `python -m rushlight` does. The report is printed however the script ends."""
    if not arguments or not Path(arguments[0]).exists():
        sys.exit(USAGE)
    python, operators, start = cProfile.Profile(), profile(profile_memory=True, with_flops=True), time.perf_counter()
    try:
        with operators, python:
            runner.main(arguments)
    finally:
        _report(operators, python, (time.perf_counter() - start) * 1e6)


if __name__ == "__main__":
    main(sys.argv[1:])
