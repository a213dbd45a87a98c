"""A service at a glance, from its group and its state topic."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

from consumers.admin.contents import Contents, Values
from consumers.admin.health import Concern, diagnose, lags
from consumers.admin.records import Latest
from consumers.admin.workers import current_workers
from consumers.kafka import Cluster, connect
from consumers.state.follower import Follower
from consumers.state.log import Note
from consumers.state.restore import log_loss
from consumers.topics import find_topics
from stream_nb.display import percent, several
from stream_nb.engine import Engine
from stream_nb.errors import TryLater, UserError
from stream_nb.evaluation.scoreboard import merge
from stream_nb.evaluation.standings import Standings
from stream_nb.evaluation.tenant_scores import TenantScore
from stream_nb.report import tenants
from stream_nb.report.text_tables import Tabular, TextTable
from stream_nb.settings.service import Settings

LATEST_PREDICTIONS = 100


@dataclass(frozen=True)
class PartitionStatus:
    """One partition as of its last commit. `lag` includes late labels that are yet to be read."""

    partition: int
    owner: str | None
    offset: int | None
    lag: int
    checkpoint_age: float | None
    learned: int
    waiting: int
    dead_letters: int
    accuracy: float | None
    problem: str | None


@dataclass(frozen=True)
class ModelStatus:
    name: str
    learned: int
    scored: int
    accuracy: float | None
    rolling_accuracy: float | None
    majority_baseline: float | None
    repeat_baseline: float | None


@dataclass(frozen=True, repr=False)
class Status(Tabular):
    """What `status` shows. The champion is the first of the models."""

    group: str
    input: str
    workers: int
    partitions: list[PartitionStatus]
    models: list[ModelStatus]
    concerns: list[Concern]
    changes: Sequence[str] = ()
    """How the stored models were learned otherwise than the settings say."""
    tenants: dict[str, Standings] = field(default_factory=dict)
    """Those of each model that has tenants."""
    tenant: dict[str, TenantScore] = field(default_factory=dict)
    """The one that was asked for, in each model that has learned it."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        values = {"well": not self.concerns, **asdict(self)}
        values["tenants"] = {name: its.to_dict() for name, its in self.tenants.items()}
        values["tenant"] = {name: its._asdict() for name, its in self.tenant.items()}
        return values

    def headline(self) -> str:
        """Whether the service is well, and if not, why."""
        if self.concerns:
            return f"Not well. {' '.join(concern.message for concern in self.concerns)}"
        lag = several(sum(partition.lag for partition in self.partitions), "record")
        return f"Well: {several(self.workers, 'worker')}, {lag} behind."

    def tables(self) -> Iterator[TextTable]:
        rows = [
            [
                str(p.partition),
                p.owner or "none",
                *(f"{n:,}" for n in (p.lag, p.learned, p.waiting, p.dead_letters)),
                "none" if p.checkpoint_age is None else f"{p.checkpoint_age:,.0f} s",
                percent(p.accuracy),
            ]
            for p in self.partitions
        ]
        header = ["", "Owner", "Lag", "Learned", "Waiting", "Rejected", "Checkpoint", "Accuracy"]
        workers = several(self.workers, "worker")
        problems = "\n".join(p.problem for p in self.partitions if p.problem)
        yield TextTable(
            f"Partitions of {self.input}: group {self.group}, {workers}", header, rows, problems, 2
        )
        rows = [
            [
                m.name + " (champion)" * (at == 0 and len(self.models) > 1),
                f"{m.learned:,}",
                *map(percent, (m.accuracy, m.rolling_accuracy)),
                *map(percent, (m.majority_baseline, m.repeat_baseline)),
            ]
            for at, m in enumerate(self.models)
        ]
        header = ["", "Learned", "Accuracy", "Rolling", "Majority class", "Repeat last"]
        yield TextTable("Models, beside two baselines", header, rows)
        one = {name: tenants.scores("Tenant", [its]) for name, its in self.tenant.items()}
        for name, table in (one or {n: tenants.worst(s) for n, s in self.tenants.items()}).items():
            yield table._replace(title=table.title + f", in {name}" * (len(self.models) > 1))


def read_status(settings: Settings, tenant: str | None = None) -> Status:
    """A service's status now. It waits for no transaction, so stuck workers don't hold it up."""
    if tenant is not None and not settings.engine.per:
        raise UserError("the service has no tenants, since model.per is not set")
    with closing(connect(settings.kafka)) as cluster:
        layout, engine = find_topics(cluster, settings.topics), Engine(settings.engine)
        shards = range(layout.shards)
        positions = cluster.group_positions(list(map(layout.input, shards)), stable=False)
        with closing(Follower(cluster, layout, engine)) as follower:
            follower.follow(range(layout.stored))
        lag, members = lags(follower), current_workers(cluster, settings.kafka)
        concerns = diagnose(settings, follower, members, _latest_predictions(cluster, settings))
    owners = {number: name for name, owned in members.items() for number in owned}

    def of_partition(number: int) -> PartitionStatus:
        reader, source = follower.logs[number], layout.input(number)
        shard = engine.shard(str(number))
        read = {where: at.offset for where, at in (reader.last.sources if reader.last else ())}
        part = shard.parts[settings.model.name]
        # While a worker runs, the group's note may be ahead of what can be read yet.
        note = None if members else Note.of(positions.get(source))
        loss = log_loss(layout.state(number), reader, note)
        return PartitionStatus(
            partition=number,
            owner=owners.get(number),
            offset=read.get(source),
            lag=lag[number],
            checkpoint_age=max(time.time() - reader.log.checkpoint_time, 0) if read else None,
            learned=part.learned,
            waiting=len(shard.join),
            dead_letters=shard.dead_letters.total(),
            accuracy=part.scoreboard.scores().accuracy,
            problem=loss.cause if loss else None,
        )

    partitions = list(map(of_partition, shards))
    models = [_of_model(engine, name) for name in engine.settings.models]
    return Status(
        settings.kafka.group,
        settings.topics.input,
        len(members),
        partitions,
        models,
        concerns,
        sorted(engine.changes),
        {name: Standings.of(view.scores()) for name, view in engine.tenants.items()},
        {} if tenant is None else _of_tenant(engine, tenant),
    )


def _of_tenant(engine: Engine, tenant: str) -> dict[str, TenantScore]:
    found = {name: its for name, view in engine.tenants.items() for its in view.scores(tenant)}
    if not found:
        raise UserError(f"the service has learned nothing of the tenant {tenant!r}")
    return found


def _latest_predictions(cluster: Cluster, settings: Settings) -> list[Values]:
    """The last predictions, if this user may read them: `status` needs only a worker's rights."""
    try:
        records = Latest(cluster, settings.topics.output, LATEST_PREDICTIONS).read()
        return list(Contents(settings).predictions(records))
    except UserError, TryLater:
        return []


def _of_model(engine: Engine, name: str) -> ModelStatus:
    parts = [shard.parts[name] for shard in engine.shards.values()]
    scores = merge(part.scoreboard for part in parts)
    shares = scores.accuracy, scores.rolling.accuracy
    return ModelStatus(name, engine.learned(name), scores.scored, *shares, *scores.baselines)
