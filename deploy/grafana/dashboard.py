"""Writes dashboards/stream-nb.json: run `python deploy/grafana/dashboard.py` after a change."""

import json
import re
from itertools import count
from pathlib import Path

from grafana_foundation_sdk.builders import (
    barchart,
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, DynamicConfigValue

TARGET = Path(__file__).with_name("dashboards") / "stream-nb.json"
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
CHAMPION = '{role="champion"}'
SHARE = "percentunit"


def scoped(expression):
    """Restrict each of an expression's metrics to the chosen service."""
    metric = r"\b(stream_nb_\w+|process_\w+|up\b)(?:\{(.*?)\})?"
    return re.sub(
        metric, lambda m: m[1] + '{job="$job"' + (f", {m[2]}}}" if m[2] else "}"), expression
    )


def total(metric, by=None):
    """A sum over partitions, each counted once even while two workers claim it."""
    if by:
        return f"sum by ({by}) (max by (partition, {by}) ({metric}))"
    return f"sum(max by (partition) ({metric}))"


def rate(metric, by=None):
    return f"sum{f' by ({by}) ' if by else ''}(rate({metric}[$__rate_interval]))"


def quantiles(histogram):
    buckets = rate(f"{histogram}_bucket", "le")
    return {f"p{q}": f"histogram_quantile(0.{q}, {buckets})" for q in (50, 99)}


def panel(kind, title, description, queries, unit, width, height=8, instant=False):
    """`queries` maps each legend to its expression."""
    built = kind.Panel().title(title).description(description).datasource(SOURCE)
    built.unit(unit).span(width).height(height)
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).expr(scoped(expression)).datasource(SOURCE)
        query.legend_format(legend).format("table" if kind in (table, barchart) else "time_series")
        built.with_target(query.instant() if instant else query.range())
    return built.min(0).max(1) if unit == SHARE else built


def latest():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def legend():
    return common.VizLegendOptions().show_legend(True).display_mode("list").placement("bottom")


def number(title, description, expression, unit=SHARE):
    built = panel(stat, title, description, {title: expression}, unit, 4, 4, instant=True)
    return built.reduce_options(latest()).color_mode("none").no_value("no labels yet")


def graph(title, description, queries, unit="short", width=8):
    built = panel(timeseries, title, description, queries, unit, width)
    built.legend(legend()).tooltip(common.VizTooltipOptions().mode("multi").sort("desc"))
    dashed = DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})
    return built.min(0).line_width(2).override_by_regexp("/^baseline: /", [dashed])


def bars(title, description, expression):
    built = panel(bargauge, title, description, {"{{class}}": expression}, SHARE, 6, instant=True)
    built.color_scheme(dashboard.FieldColor().mode("continuous-RdYlGr")).display_name(
        "${__field.labels.class}"
    )
    return built.reduce_options(latest()).orientation("horizontal").display_mode("basic")


def step(name, **options):
    return DataTransformerConfig(id_val=name, options=options)


def matrix(rows, columns, empty):
    fields = {"rowField": rows, "columnField": columns, "valueField": "Value"}
    return step("groupingToMatrix", **fields, emptyValue=empty)


def quality():
    def champion(metric):
        return f"avg(stream_nb_{metric}{CHAMPION})"

    correct, scored = (total(f"stream_nb_{name}_total{CHAMPION}") for name in ("correct", "scored"))
    baseline = 'avg(stream_nb_baseline_accuracy{{baseline="{}"}})'.format
    for title, about, metric in (
        ("Average precision", "Of the rarest class. Chance is its share.", "average_precision"),
        ("ROC AUC", "Of the rarest class. Chance is 0.5.", "roc_auc"),
    ):
        query = {"{{class}}: {{model}}": f"avg by (class, model) (stream_nb_{metric})"}
        about += " Where a class is rare, read this and not accuracy."
        built = panel(stat, title, about, query, "none", 12, 4, instant=True).decimals(3)
        yield (
            built.reduce_options(latest())
            .color_mode("none")
            .text_mode("value_and_name")
            .no_value("no labels yet")
        )
    yield number("Accuracy", "Correct over scored, since the start.", f"{correct} / ({scored} > 0)")
    yield number("Rolling accuracy", "The last 1,000 labels.", champion("rolling_accuracy"))
    yield number("Balanced accuracy", "The classes' mean recall.", champion("balanced_accuracy"))
    yield number("Majority baseline", "Always guess the commonest class.", baseline("majority"))
    yield number("Repeat baseline", "Always guess the previous label.", baseline("repeat"))
    yield number("Log loss", "Lower is better.", champion("log_loss"), "none")
    yield graph(
        "Rolling accuracy: champion, challengers and baselines",
        "The last 1,000 labels. A useful model stays above both dashed lines.",
        {
            "{{model}} ({{role}})": "avg by (model, role) (stream_nb_rolling_accuracy)",
            "baseline: {{baseline}}": "avg by (baseline) (stream_nb_rolling_baseline_accuracy)",
        },
        SHARE,
        width=12,
    )
    yield graph(
        "Rolling balanced accuracy",
        "Mean recall in the last 1,000 labels: the one to read when a class is rare.",
        {"{{model}}": "avg by (model) (stream_nb_rolling_balanced_accuracy)"},
        SHARE,
        width=6,
    )
    yield graph(
        "Feature drift",
        "How far the most shifted features have moved. Above 1 is drift. Needs no labels.",
        {"{{feature}}": "max by (feature) (stream_nb_feature_drift_ratio)"},
        width=6,
    )


def learning():
    query = {"{{model}}": "avg by (learned, model) (stream_nb_learning_curve_accuracy)"}
    about = "Accuracy of the predictions made since the previous point. Points are log-spaced."
    curve = panel(barchart, "Accuracy by events learned", about, query, SHARE, 12, instant=True)
    numeric = {"targetField": "learned", "destinationType": "number"}
    curve.with_transformation(step("convertFieldType", conversions=[numeric]))
    curve.with_transformation(step("sortBy", sort=[{"field": "learned"}]))
    curve.with_transformation(matrix("learned", "model", "null"))
    axis = "learned\\model"
    counts = [DynamicConfigValue("unit", "short")]
    curve.x_field(axis).override_by_name(axis, counts).x_tick_label_spacing(100)
    yield curve.orientation("vertical").show_value("never").legend(legend())
    learned = total('stream_nb_events_total{outcome="learned"}')
    yield graph("Events learned", "By the whole service.", {"learned": learned}, width=6)
    tenants = {"{{model}}": "max by (model) (stream_nb_tenants)"}
    about = "With model.per. Run stream-nb status for those that do worst."
    yield graph("Tenants", about, tenants, width=6).decimals(0)
    for title, about, metric, unit in (
        ("Accuracy by model", "Since the start.", "accuracy", SHARE),
        ("Balanced accuracy by model", "The classes' mean recall.", "balanced_accuracy", SHARE),
        ("Log loss by model", "Lower is better.", "log_loss", "none"),
    ):
        query = {"{{model}} ({{role}})": f"avg by (model, role) (stream_nb_{metric})"}
        yield graph(title, about, query, unit)


def classes():
    by_class = "avg by (class) (stream_nb_class_{})".format
    yield bars("Precision", "How often this prediction was right.", by_class("precision"))
    yield bars("Recall", "How often this label was predicted.", by_class("recall"))
    query = {"{{label}}": "sum by (label, predicted) (stream_nb_confusion_events)"}
    about = "Rows are labels, columns are the champion's predictions."
    confusion = panel(table, "Confusion counts", about, query, "locale", 12, instant=True)
    for field in ("predicted", "label"):  # The step sorts by one field, and keeps ties in order.
        confusion.with_transformation(step("sortBy", sort=[{"field": field}]))
    yield confusion.min_width(60).with_transformation(matrix("label", "predicted", "zero"))
    predictions = "stream_nb_predictions_total"
    shares = f"{rate(predictions, 'class')} / ignoring (class) group_left {rate(predictions)}"
    yield (
        graph("Predicted classes", "Each class's share.", {"{{class}}": shares}, SHARE, 12)
        .stacking(common.StackingConfig().mode("normal"))
        .fill_opacity(60)
    )
    confidence = "stream_nb_prediction_confidence"
    yield graph(
        "Confidence",
        "The probability given to the predicted class. Far above accuracy is overconfident.",
        {
            "mean": f"{rate(confidence + '_sum')} / {rate(confidence + '_count')}",
            "p10": f"histogram_quantile(0.1, {rate(confidence + '_bucket', 'le')})",
        },
        SHARE,
        width=12,
    )


def pipeline():
    def by_partition(metric):
        return {"partition {{partition}}": f"max by (partition) (stream_nb_{metric})"}

    events = {"{{outcome}}": rate("stream_nb_events_total", "outcome")}
    yield graph("Events a second", "Committed work, by outcome.", events, "ops")
    yield graph("Lag", "Input records not yet committed.", by_partition("lag_records"))
    about = "From a record's timestamp to the commit of its prediction."
    yield graph("Latency", about, quantiles("stream_nb_latency_seconds"), "s")
    letters = {"{{reason}}": rate("stream_nb_dead_letters_total", "reason")}
    yield graph("Dead letters a second", "By reason.", letters, "ops")
    waiting = {
        "waiting": total("stream_nb_waiting_events"),
        "evicted so far": total('stream_nb_events_total{outcome="evicted"}'),
    }
    yield graph("Events waiting for a label", "Evicted ones ran out of room.", waiting)
    delays = quantiles("stream_nb_label_delay_seconds")
    delays["longest wait"] = "max(stream_nb_longest_wait_seconds)"
    yield graph("Label delay", "From an event to its late label.", delays, "s")
    yield graph("Commit time", "Of one transaction.", quantiles("stream_nb_commit_seconds"), "s")
    about = "One is due every worker.checkpoint_interval."
    yield graph("Checkpoint age", about, by_partition("checkpoint_age_seconds"), "s")
    about = "Since the last commit that a worker has seen of another's partition."
    peers = {"partition {{peer}}": "max by (peer) (stream_nb_peer_age_seconds)"}
    yield graph("Age of peers' lessons", about, peers, "s").no_value("one worker")
    sizes = {
        "model": "max(stream_nb_model_bytes)",
        "checkpoints": total("stream_nb_checkpoint_bytes"),
        "waiting events": total("stream_nb_waiting_bytes"),
        "largest worker": "max(process_resident_memory_bytes)",
    }
    yield graph("Size", "State, and resident memory.", sizes, "bytes")
    workers = {"up": "sum(up)"} | {
        state: f"sum(stream_nb_{state})" for state in ("healthy", "ready", "stalled")
    }
    about = "Ready means in the group, restored, and not stalled. Run stream-nb status for why."
    yield graph("Workers", about, workers).decimals(0)
    about = "Kafka was absent or refused. Each is followed by a restore."
    yield graph("Interruptions", about, {"a second": rate("stream_nb_interruptions_total")}, "ops")
    owned = {"{{instance}}": "sum by (instance) (stream_nb_partitions)"}
    yield graph("Partitions by worker", "One with none stands idle.", owned).decimals(0)
    outcomes = "abstained|repeated|replaced|deleted|conflicting"
    about = "Since the start. A rise in repeated or conflicting ones points to the producers."
    counts = total(f'stream_nb_events_total{{outcome=~"{outcomes}"}}', "outcome")
    yield graph("Abstentions, repeats and changes", about, {"{{outcome}}": counts})
    left_out = {
        "{{reason}}": total("stream_nb_unlearned_total", "reason"),
        "tokens_over_limit": total("stream_nb_tokens_over_limit_total"),
    }
    about = "Since the start: wild readings, and what did not fit the model's [limits]."
    yield graph("Left out of lessons", about, left_out)


def annotation(name, counter, colour):
    rose = scoped(f"sum(increase({counter}[$__rate_interval])) > 0")
    query = dashboard.AnnotationQuery().name(name).datasource(SOURCE).expr(rose)
    return query.title_format(name).step("5s").icon_color(colour)


def render():
    jobs = "label_values(stream_nb_ready, job)"
    board = (
        dashboard.Dashboard("stream-nb")
        .uid("stream-nb")
        .description("Is the model learning, and is the pipeline keeping up?")
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(1)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(
            dashboard.QueryVariable("job")
            .label("Service")
            .datasource(SOURCE)
            .query(jobs)
            .refresh(2)
        )
        .annotation(annotation("Errors rose", f"stream_nb_error_drifts_total{CHAMPION}", "orange"))
        .annotation(annotation("Features shifted", "stream_nb_feature_drifts_total", "purple"))
    )
    ids = count(1)
    for title, panels in {
        "Model quality": quality,
        "Learning curve and challengers": learning,
        "Classes": classes,
        "Pipeline health": pipeline,
    }.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for built in panels():
            board.with_panel(built.id(next(ids)))
    return json.dumps(board.build(), cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


if __name__ == "__main__":
    TARGET.write_text(render())
