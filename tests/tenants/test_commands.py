"""Replay, evaluate, inspect and predict with tenants."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from stream_nb import OnlineNaiveBayes
from stream_nb.engine.opening import open_saved
from stream_nb.evaluation.standings import Standings
from stream_nb.evaluation.tenant_scores import TenantScore
from stream_nb.replay import evaluate, replay, splits
from stream_nb.settings.engine import EngineSettings, LabelSettings
from tests.tenants.streams import ERRATIC, help_desk, write

TICKETS = list(help_desk(1500))
FLAGS = "--label", "queue", "--text", "text", "--per", "customer"
CHOICES = {"label": "queue", "text": ["text"]}


def of(customer, rows=TICKETS):
    return [row for row in rows if row["customer"] == customer]


def test_replay_and_inspect_list_the_worst_and_show_one(command):
    write("tickets.jsonl", TICKETS)
    ran = command("replay", "tickets.jsonl", *FLAGS, "--save", "m.nb", "--report", "r.html")
    assert "1,500 events of 12 tenants" in ran.out
    assert "check its spelling" not in ran.out
    assert f"\n{ERRATIC} " in ran.out
    assert "<img" not in (page := Path("r.html").read_text())
    assert "[b]&lt;img src=x&gt;&amp;amp;" in page

    tenants = command("replay", "tickets.jsonl", *FLAGS, "--json").json["tenants"]
    assert (tenants["count"], tenants["worst"][0]["tenant"]) == (12, ERRATIC)
    assert command("inspect", "m.nb", "--json").json["tenants"] == tenants
    assert f"\n{ERRATIC} " in command("inspect", "m.nb").out

    alone = replay(of("007"), ignore=["customer"], **CHOICES)
    shown = command("inspect", "m.nb", "--tenant", "007", "--json").json
    score = shown.pop("tenant")
    assert shown == json.loads(json.dumps(alone.summary.to_dict()))
    assert (score["scored"], score["accuracy"]) == (alone.scores.scored, alone.accuracy)
    assert "nothing of the tenant '7'" in command("inspect", "m.nb", "--tenant", "7").err


def test_replay_says_why_small_tenants_abstain_and_has_no_false_hint():
    settings = EngineSettings(labels=LabelSettings(default="care"))
    result = replay(TICKETS, settings, per="customer", ignore=["customer"], **CHOICES)
    small = sum(n < 100 for n in Counter(row["customer"] for row in TICKETS).values())
    note = f"tenants that still abstain, with under 100 events learned: {small}"
    assert note in result.remarks.notes
    assert not any("spelling" in hint for hint in result.hints)


def test_newcomers_do_not_crowd_the_worst():
    def score(name, scored, accuracy):
        return TenantScore(name, scored, scored, accuracy, accuracy, 0.3, 1.0)

    crowd = [score(f"tiny {n}", 5, 0) for n in range(50)]
    crowd += [score(f"new {n}", 50, 0.55) for n in range(50)]
    standings = Standings.of([*crowd, score("busy", 5000, 0.6)])
    assert (standings.count, standings.ranked, len(standings.worst)) == (101, 51, 10)
    assert "busy" in [each.tenant for each in standings.worst]


def test_a_backtest_finds_each_labels_tenant_however_its_column_is_spelled(command):
    frame = pl.DataFrame(TICKETS).with_row_index("at").with_columns(pl.col("at") * 60)
    frame.drop("queue").rename(str.title).write_csv("events.csv")
    labels = frame.select("id", "queue", at=pl.col("at") + 30, **{"Account Name": "customer"})
    labels.write_csv("labels.csv")
    late = "events.csv", "--labels", "labels.csv", "--time", "at", *FLAGS, "--json"
    found = command("replay", *late, "--set", "labels.tenant=account_name").json
    prompt = replay(TICKETS, per="customer", **CHOICES)
    assert (found["rejected"], found["tenants"]) == (0, prompt.to_dict()["tenants"])
    later = command("replay", *late, "--set", "labels.tenant=account_name", "--score-from", 60_000)
    assert sum(each["scored"] for each in later.json["tenants"]["all"]) == 500
    assert "did you mean 'Customer'" in command("replay", *late[:-2], "custmer").err


@pytest.mark.parametrize("output", ["said.csv", "said.jsonl"])
def test_cross_validation_tests_each_row_by_its_own_tenant(output):
    rows = [*TICKETS, {"customer": "only once", "text": "login", "queue": "own"}]
    result = evaluate(
        rows, per="customer", folds=3, compare='per=""', predictions=output, **CHOICES
    )
    tenants = {name: at for at, name in enumerate(dict.fromkeys(r["customer"] for r in rows))}
    queues = np.unique([row["queue"] for row in rows], return_inverse=True)[1]
    strata = splits.Strata.of(queues, np.array([tenants[row["customer"]] for row in rows]))
    folds, right, usual = splits.into_folds(strata.rows, 3, 0), Counter(), 0
    said = (pl.read_csv(output) if output.endswith("csv") else pl.read_ndjson(output)).to_dicts()
    for fold in range(3):
        for customer in list(tenants)[:-1]:
            training = of(customer, [r for r, f in zip(rows, folds, strict=True) if f != fold])
            labels = [row["queue"] for row in training]
            model = OnlineNaiveBayes(text="text").fit(
                [{"text": r["text"]} for r in training], labels
            )
            for row in of(customer, [r for r, f in zip(said, folds, strict=True) if f == fold]):
                given = row["probabilities"]
                given = json.loads(given) if isinstance(given, str) else given
                expected = model.predict_proba_one({"text": row["text"]})
                assert {c: p for c, p in given.items() if p} == pytest.approx(expected)
                right[customer] += row["prediction"] == row["queue"]
                usual += row["queue"] == max(sorted(set(labels)), key=labels.count)
    assert said[-1]["prediction"] is None
    assert {t.tenant: round(t.accuracy * t.scored) for t in result.tenants if t.scored} == right
    assert (result.accuracy, result.baselines.majority) == (right.total() / 1500, usual / 1500)
    assert result.accuracy > 0.75 > 0.6 > result.performances['per=""'].scores.accuracy
    assert result.saved.choose().learned == len(rows)


def test_a_challenger_alone_may_have_tenants():
    for run in (replay, evaluate):
        result = run(
            [*TICKETS, {"text": "slow", "queue": "bugs"}], compare="per=customer", **CHOICES
        )
        shared, own = result.scores_by_model.values()
        assert own.accuracy > 0.7 > shared.accuracy
        assert (result.tenants, result.rejected) == (None, 0)


@pytest.mark.parametrize(("champion", "challenger"), [("shop", ""), ("", "shop")])
def test_a_saved_challenger_predicts_by_the_windows_that_it_learned_from(
    command, champion, challenger
):
    def payments(first, stop):
        """Two shops have a card of one name. Every third is used once."""
        return [
            {"t": 40 * n + at, "shop": shop, "card": n, "label": f"{n % 3 > 0}"}
            for n in range(first, stop)
            for at, shop in enumerate("aab" if n % 3 else "a")
        ]

    chosen = {"time": "t", "ignore": ["card"], "per": champion}
    chosen["derived"] = {"uses": {"of": "count", "by": "card", "over": "1m"}}
    compare = {"other": {"per": challenger, "ignore": ["shop"]}}
    saved = replay(payments(0, 90), compare=compare, **chosen).saved
    saved.save("model.nb")
    Path("new.jsonl").write_text("\n".join(map(json.dumps, payments(91, 92))))
    command("predict", "model.nb", "new.jsonl", "--name", "other", "-o", "found.jsonl")
    found = pl.read_ndjson("found.jsonl")["probabilities"].to_list()

    engine = open_saved(replace(saved, models={"other": saved.models["other"]}))
    uses = [1, 2, 1 if champion else 3]
    stated = [{"shop": shop, "uses": count} for shop, count in zip("aab", uses, strict=True)]
    expected = engine.predict(engine.decoder.from_dicts(stated))
    assert [max(filter(None, each.values())) for each in found] == pytest.approx(
        expected.confidence
    )


def test_tenants_may_have_more_classes_between_them_than_one_model(command):
    rows = [row | {"queue": f"{row['queue']} {row['id'] % 5} {row['customer']}"} for row in TICKETS]
    write("tickets.jsonl", rows)
    for verb in ("replay", "evaluate"):
        ran = command(verb, "tickets.jsonl", *FLAGS, "--set", "limits.classes=20")
        assert "of the first 100 classes" in ran.out, ran.err
        assert "(other classes)" not in ran.out
