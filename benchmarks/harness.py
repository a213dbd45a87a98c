"""What a benchmark is: a generator that measures us and a peer in one run, and yields figures.

@benchmark
def kernel(run):
    rows = make_rows(run.size(quick=100_000, full=1_000_000))
    ours, river = rate(len(rows), lambda: ...), rate(len(rows), lambda: ...)
    yield Figure("Kernel, 10 features", ours, "events/s", "River", river, at_least=300)

Any module of this package may define some. Import heavy libraries inside the function.
"""

import compileall
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

DATA = Path(os.environ.get("PUBLIC_DATA") or Path(__file__).parents[2] / "shared/data").resolve()
"""The folder of the public data sets, which CONTRIBUTING.md lists."""


class Skip(Exception):
    """A benchmark's data or peer can't be had here. The table gives the reason."""


@dataclass(frozen=True)
class Figure:
    """One row of the table. A target bounds `ours / theirs`, or `ours` where there is no peer."""

    name: str
    ours: float
    unit: str
    peer: str | None = None
    theirs: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.ours / self.theirs

    @property
    def met(self) -> bool | None:
        """Whether the target is met. None where there is no target."""
        if self.at_least is None and self.at_most is None:
            return None
        value = self.ours if self.ratio is None else self.ratio
        high_enough = self.at_least is None or value >= self.at_least
        return bool(high_enough and (self.at_most is None or value <= self.at_most))


@dataclass(frozen=True, eq=False)
class Run:
    """One run of the suite. `folder` is scratch space, and `cleanup` unwinds at the run's end."""

    quick: bool
    folder: Path
    cleanup: ExitStack = field(default_factory=ExitStack)

    def size(self, quick, full):
        return quick if self.quick else full

    def data(self, name: str) -> Path:
        """The path of a public data set."""
        if not (DATA / name).exists():
            raise Skip(f"{name} is not in the folder that PUBLIC_DATA names")
        return DATA / name


Benchmark = Callable[[Run], Iterator[Figure]]
BENCHMARKS: dict[str, Benchmark] = {}
EXTRAS: set[str] = set()


def name_of(function: Benchmark) -> str:
    return f"{function.__module__.removeprefix('benchmarks.')}.{function.__name__}"


def benchmark(function: Benchmark) -> Benchmark:
    """Register a benchmark as `module.function`."""
    BENCHMARKS[name_of(function)] = function
    return function


def extra(function: Benchmark) -> Benchmark:
    """Register a long benchmark, which runs only when asked for by its full name."""
    EXTRAS.add(name_of(function))
    return benchmark(function)


def compile_source(checkout: Path) -> None:
    """Give a checkout the bytecode that an installed package has, even if Python writes none."""
    for package in ("stream_nb", "consumers"):
        compileall.compile_dir(checkout / package, quiet=2)


def rate(count: int, work: Callable[[], object], repeat: int = 3) -> float:
    """Items a second by the clock, in the best of `repeat` calls that each handle `count`."""
    durations = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start)
    return count / min(durations)
