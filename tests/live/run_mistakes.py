#!/usr/bin/python3
"""Gives generated programs one mistake each, and counts the hangs whose first finding names the guilty rank."""

import argparse
import itertools
import os
import sys
import tempfile
from collections import Counter

from conditions import CH3, CH4, OB1, UCX, UDP, findings, recorded
from jobs import report
from mistakes import hung, with_mistake


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hangs", type=int)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    parser.add_argument("--record", action="store_true", help="load the recorder, and use its transports")
    options = parser.parse_args()
    transports = [recorded(each) for each in (UCX, UDP, OB1)] if options.record else [UCX, CH4, CH3]
    target = 0.99 if options.record else 0.9
    # Each is counted under its kind, and under its transport.
    hangs: Counter[str] = Counter()
    found: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="mqdump-cache-") as cache:
        os.environ.update(XDG_CACHE_HOME=cache, DEBUGINFOD_URLS="")
        for seed in itertools.takewhile(
            lambda _: hangs.total() < 2 * options.hangs, itertools.count(options.first_seed)
        ):
            transport = transports[seed % 3]
            mistake = with_mistake(seed, transport)
            with hung(mistake, transport) as job:
                if job is None:
                    continue
                document = report(job.pid, confirm=0.05)
            for key in (mistake.kind, transport.name):
                hangs[key] += 1
                found[key] += mistake.is_found_by(document)
            if not mistake.is_found_by(document):
                print(
                    f"seed {seed} ({transport.name}): {mistake.kind} in {mistake.right}\n{findings(document)}",
                    flush=True,
                )
    print(", ".join(f"{key} {found[key]}/{count}" for key, count in sorted(hangs.items())))
    print(f"{found.total() // 2} of {hangs.total() // 2}")
    return int(found.total() < target * hangs.total())


if __name__ == "__main__":
    sys.exit(main())
