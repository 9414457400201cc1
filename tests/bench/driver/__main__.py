"""Runs the chosen sections, and reports. A missed target is a result; only an invalid measure
makes the exit status non-zero.
"""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from . import chart, cluster, report
from .cluster import ROOT
from .contenders import RELEASE, TITLES, Sidecar
from .process import BenchError
from .results import Results
from .sections import SECTIONS, Bench


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="sections:\n"
        + "\n".join(f"  {name:12} {section.__doc__}" for name, section in SECTIONS.items()),
    )
    option = parser.add_argument
    option("sections", nargs="*", help="all by default; none by default with --onto")
    option("--pods", type=int, default=10_000, help="a multiple of 500")
    option("--runs", type=int, default=3)
    option("--contenders", default=",".join(TITLES), help="some of %(default)s")
    option("--informerd", type=Path, default=Sidecar.program, help="another binary to measure")
    option("--dump", type=Path, help="pods to use, from `kubectl get pods -A -o json`")
    option("--baseline", type=Path, help="an earlier binary, for the section `baseline`")
    option("--onto", type=Path, help="earlier raw results, for whatever is not measured now")
    option("--publish", action="store_true", help="rewrite the figures and the chart in docs/")
    arguments = parser.parse_args()
    arguments.contenders = arguments.contenders.split(",")
    for chosen, known in ((arguments.sections, SECTIONS), (arguments.contenders, TITLES)):
        if unknown := set(chosen) - set(known):
            parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    if arguments.pods <= 0 or arguments.pods % 500 or arguments.runs <= 0:
        parser.error("--pods must be a positive multiple of 500, and --runs positive")
    for path in (arguments.dump, arguments.baseline, arguments.onto):
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    if arguments.onto:
        earlier = Results.load(arguments.onto)
        if (earlier.pods, earlier.dumped) != (arguments.pods, bool(arguments.dump)):
            parser.error(f"{arguments.onto} is for other pods: give the same --pods and --dump")
    if "baseline" in arguments.sections and not arguments.baseline:
        parser.error("the section `baseline` needs --baseline")
    if not arguments.sections and not arguments.onto:
        arguments.sections = [name for name in SECTIONS if name != "baseline" or arguments.baseline]
    if "events" in arguments.sections:
        arguments.sections = [name for name in arguments.sections if name != "sync"]
    return arguments


def machine() -> str:
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    models = (value.strip() for key, _, value in lines if key.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores ({next(models, os.uname().machine)}) and {memory:.0f} GiB"


def no_results(arguments: argparse.Namespace) -> Results:
    return Results(arguments.pods, machine(), bool(arguments.dump))


def attempt(section: str, arguments: argparse.Namespace) -> Results | None:
    print(section)
    results = no_results(arguments)
    started = time.monotonic()
    bench = Bench(arguments.pods, arguments.runs, arguments.contenders, results, arguments.baseline)
    try:
        SECTIONS[section](bench)
    except BenchError as error:
        print(f"  invalid: {error}", file=sys.stderr)
        return None
    print(f"  took {time.monotonic() - started:.0f} s")
    return results


def main() -> int:
    arguments = parse()
    # An exception stops the child processes on its way up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    Sidecar.program = arguments.informerd
    cluster.dump = arguments.dump
    results = Results.load(arguments.onto) if arguments.onto else no_results(arguments)
    raw = RELEASE.parent / "bench" / time.strftime("%Y%m%d-%H%M%S.json")
    raw.parent.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in (name for name in SECTIONS if name in arguments.sections):
        # An apiserver that is short of CPU may cut a probe's watch, which spoils an attempt.
        measured = attempt(name, arguments) or attempt(name, arguments)
        if measured:
            results.samples |= measured.samples
            results.save(raw)
        else:
            failed.append(name)

    results.save(raw)
    raw.with_suffix(".svg").write_text(chart.draw(results))
    print(f"\n{report.markdown(results)}Raw results: {raw}")
    if failed:
        print(f"These sections failed: {', '.join(failed)}", file=sys.stderr)
        return 1
    if arguments.publish:
        report.publish(results, ROOT / "docs")
    return 0


sys.exit(main())
