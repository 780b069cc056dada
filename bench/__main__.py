import argparse
import json
import re
import sys
import time
import traceback
from collections import defaultdict

from . import WORK, report
from .arena import Arena
from .contests import CONTESTS, Contest

ENOUGH_SECONDS = 10
"""An entry that has run this long is not repeated: it has averaged out its own noise."""

parser = argparse.ArgumentParser("make bench ARGS=…", description="Run the benchmark.")
parser.add_argument("contests", nargs="*", metavar="CONTEST", help=f"of: {', '.join(CONTESTS)}")
parser.add_argument("--only", default="", help="a regular expression for the entries to run")
parser.add_argument("--rounds", type=int, default=2)
parser.add_argument("--publish", action="store_true", help="rewrite docs/ from the stored figures")
arguments = parser.parse_args()
if unknown := set(arguments.contests) - set(CONTESTS):
    parser.error(f"there is no contest {min(unknown)}")


def hold(contest: Contest) -> tuple[dict[str, list[float]], list[str]]:
    """The figures by entry, and the entries that failed."""
    entries = {
        name: run for name, run in contest.entries.items() if re.search(arguments.only, name)
    }
    figures: dict[str, list[float]] = defaultdict(list)
    spent: dict[str, float] = defaultdict(float)
    failed, last_run = [], 0.0
    # Each round runs every entry, so that a slow spell of the machine falls on them all.
    for _ in range(arguments.rounds):
        for name, run in entries.items():
            if name in failed or spent[name] > ENOUGH_SECONDS:
                continue
            started, before = time.monotonic(), arena.seconds_run
            try:
                figure = run(arena)
            except Exception:
                print(f"  {name} failed:\n{traceback.format_exc()}", flush=True)
                failed.append(name)
                continue
            figures[name].append(figure)
            took = time.monotonic() - started
            last_run = arena.seconds_run - before or last_run  # some entries share one run
            spent[name] += last_run
            print(f"  {name:<50} {figure:>12,.2f} {contest.unit:<10} ({took:.0f} s)", flush=True)
    return figures, failed


WORK.mkdir(parents=True, exist_ok=True)
arena = Arena()
results: dict[str, dict[str, list[float]]] = {}
failures: list[str] = []
try:
    for key in arguments.contests or CONTESTS:
        print(CONTESTS[key].title, flush=True)
        results[key], failed = hold(CONTESTS[key])
        failures += [f"{key}: {name}" for name in failed]
        if results[key] and not arguments.only and not failed:
            (WORK / f"{key}.json").write_text(json.dumps(results[key]))
finally:
    arena.sql("SET GLOBAL local_infile = 1", "DROP DATABASE IF EXISTS bench")
print(f"\n{report.targets(results)}")
if failures:
    sys.exit("\n  ".join(["These failed, so their contests are not saved:", *failures]))
if arguments.publish:
    report.publish()
