"""Measure stream-nb beside its peers, and print one table of ratios and their targets.

The exit status is 1 if a benchmark could not finish. A missed target is only reported.
"""

import argparse
import dataclasses
import importlib
import json
import os
import pkgutil
import platform
import sys
import tempfile
import time
import traceback
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

import benchmarks
from benchmarks.harness import BENCHMARKS, EXTRAS, Run, Skip, compile_source
from tests.broker.jars import Unavailable


def choose(names):
    """Benchmarks by full name or by module. No names choose all but the extras."""
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name != "__main__":
            importlib.import_module(f"benchmarks.{module.name}")
    usual = [name for name in BENCHMARKS if name not in EXTRAS]
    chosen = []
    for name in names:
        found = [name] if name in BENCHMARKS else [n for n in usual if n.startswith(f"{name}.")]
        if not found:
            sys.exit(f"No benchmark is named {name}. There are: {', '.join(BENCHMARKS)}")
        chosen += found
    return chosen or usual


def measure(names, quick):
    """Returns (benchmark, figure) pairs, and the reasons of those that skipped or failed."""
    figures, skipped, failed = [], {}, {}
    with tempfile.TemporaryDirectory(prefix="stream-nb-bench-") as folder:
        run = Run(quick, Path(folder))
        with run.cleanup:
            for name in names:
                print(f"{name} ...", end=" ", file=sys.stderr, flush=True)
                start = time.monotonic()
                try:
                    for figure in BENCHMARKS[name](run):
                        figures.append((name, figure))
                except (Skip, Unavailable) as reason:
                    skipped[name] = str(reason)
                except Exception as error:
                    traceback.print_exc()
                    failed[name] = repr(error)[:200]
                print(f"{time.monotonic() - start:.0f} s", file=sys.stderr)
    return figures, skipped, failed


def number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def table(figures):
    shown = Table(box=box.MARKDOWN)
    for heading in ["Figure", "Ours", "Beside", "Theirs", "Ratio", "Target", "Met"]:
        shown.add_column(heading, justify="left" if heading in ("Figure", "Beside") else "right")
    for _, figure in figures:
        alone = figure.ratio is None
        bounds = {">=": figure.at_least, "<=": figure.at_most}
        cells = [
            figure.name,
            f"{number(figure.ours)} {figure.unit}",
            figure.peer or "",
            "" if alone else number(figure.theirs),
            "" if alone else f"{number(figure.ratio)}x",
            ", ".join(
                f"{sign} {bound:g}{'' if alone else 'x'}"
                for sign, bound in bounds.items()
                if bound is not None
            ),
            {True: "yes", False: "NO", None: ""}[figure.met],
        ]
        shown.add_row(*map(Text, cells), style="red" if figure.met is False else None)
    return shown


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="modules or benchmarks (default: all but extras)")
    parser.add_argument("--quick", action="store_true", help="small sizes: under five minutes")
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")
    parser.add_argument("--list", action="store_true", help="name the benchmarks, and run none")
    arguments = parser.parse_args()
    names = choose(arguments.names)
    if arguments.list:
        print("\n".join(name + " (extra)" * (name in EXTRAS) for name in BENCHMARKS))
        return
    compile_source(Path(__file__).parents[1])
    figures, skipped, failed = measure(names, arguments.quick)
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    if arguments.json:
        rows = [
            {"benchmark": name, **dataclasses.asdict(row), "ratio": row.ratio, "met": row.met}
            for name, row in figures
        ]
        result = {"machine": machine, "quick": arguments.quick, "figures": rows}
        print(json.dumps(result | {"skipped": skipped, "failed": failed}, indent=1, default=float))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(table(figures))
        print(f"Measured on {machine}{', at quick sizes' * arguments.quick}.")
        for word, reasons in {"Skipped": skipped, "Failed": failed}.items():
            for name, reason in reasons.items():
                print(f"{word} {name}: {reason}")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
