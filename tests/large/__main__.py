"""Run operators on more than 2**32 elements, each case in a process of its own. This needs Linux and 10 GB."""

import argparse
import fnmatch
import importlib
import pkgutil
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from large.checks import CASES
from large.families import COVERED
from large.tensors import BITS

from rushlight import npx
from rushlight.kernels import cpu

PAGE = Path(__file__).parents[2] / "docs/large-tensors.md"
HEADER = "| Operator or kernel family | What was tested | Result |\n|---|---|---|\n"
QUICK = [
    "npx.cast", "npx.nonzero", "npx.one_hot", "npx.pick", "npx.topk: one long axis", "npx.norm: order 1",
    "npx.pooling: avg", "npx.random.uniform_n", "pointwise: broadcast", "index", "messages: send_u_recv",
]  # fmt: skip


def without_a_case():
    """The operators and the kernel families that no case is named after."""
    spaces = {"npx": npx, "npx.image": npx.image, "npx.random": npx.random}
    names = {
        f"{prefix}.{name}"
        for prefix, space in spaces.items()
        for name, each in vars(space).items()
        if hasattr(each, "__wrapped__")
        and each.__module__.startswith(npx.__name__)
        and (space is npx or not hasattr(npx, name))
    }
    families = (importlib.import_module(f"{cpu.__name__}.{each.name}") for each in pkgutil.iter_modules(cpu.__path__))
    names |= {
        each.__name__.rpartition(".")[2] for each in families if any(re.match("plan($|_)", x) for x in vars(each))
    }
    return sorted(names - {name.partition(":")[0] for name in CASES} - {*COVERED, "npx.random.seed"})


def private_bytes(process):
    """Private pages and page tables. The resident size would count a repeated file at each of its addresses."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:RssAnon|VmPTE):\s*(\d+) kB", status)))


def outcome(name, most_gigabytes):
    with tempfile.TemporaryDirectory() as folder:  # for the case's files, which a killed process would leave behind
        code = f"import tempfile, large.families; tempfile.tempdir = {folder!r}; large.checks.CASES[{name!r}].run()"
        process, peak = subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[1]), 0
        while process.poll() is None:
            peak = max(peak, private_bytes(process) / 1e9)
            if peak > most_gigabytes:
                process.kill()
                process.wait()
                return f"FAILED: it took more than {most_gigabytes:g} GB"
            time.sleep(0.05)
    return f"FAILED with status {process.returncode}" if process.returncode else f"passed in {peak:.1f} GB"


def record(page, results):
    """Rewrite the table that ends the page. Cases that did not run keep their result, if they test what they did."""
    text, _, table = page.read_text(encoding="utf-8").partition(HEADER)
    known = {
        (name, tested): result for name, tested, result in re.findall(r"^\| `(.*)` \| (.*) \| (.*) \|$", table, re.M)
    }
    rows = []
    for name, tested, run in CASES.values():
        result = results.get(name) or known.get((name, tested), "not run") if run else "cannot run"
        rows.append(f"| `{name}` | {tested} | {result} |\n")
    rows += [f"| `{family}` | by `{name}` | see there |\n" for family, name in COVERED.items()]
    page.write_text(
        text + HEADER + "".join(sorted(rows, key=lambda row: ("`npx." not in row[:7], row))), encoding="utf-8"
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m large", description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run, in which * matches anything; by default all")
    parser.add_argument("--quick", action="store_true", help="run a few cases, within 6 GB")
    parser.add_argument("--record", type=Path, nargs="?", const=PAGE, help="write the results into the docs' table")
    options = parser.parse_args()
    patterns = options.names or (QUICK if options.quick else ["*"])
    runnable = [name for name, each in CASES.items() if each.run]
    if unknown := [each for each in patterns if not fnmatch.filter(runnable, each)]:
        parser.error(f"no case matches {unknown}; the cases are {runnable}")
    if options.record and BITS != 32:
        parser.error("a rehearsal with LARGE_BITS is not recorded")
    results = {}
    for name in dict.fromkeys(name for each in patterns for name in fnmatch.filter(runnable, each)):
        start = time.monotonic()
        results[name] = outcome(name, 6 if options.quick else 10)
        print(f"{name}: {results[name]} ({time.monotonic() - start:.0f} s)", flush=True)
        if options.record:
            record(options.record, results)
    failed = [name for name, result in results.items() if not result.startswith("passed")]
    failed += [f"{name} has no case" for name in without_a_case() if patterns == ["*"]]
    print(f"failed: {', '.join(failed)}" if failed else f"all {len(results)} cases passed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
