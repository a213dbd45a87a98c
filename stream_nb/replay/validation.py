"""Cross-validation and the train/test split, for rows whose order does not matter."""

from contextlib import closing
from typing import Any

import numpy as np

from stream_nb.engine import EngineSettings
from stream_nb.errors import UserError
from stream_nb.evaluation.performance import Performance
from stream_nb.formats.files.options import ReadOptions
from stream_nb.model.saved import StrPath
from stream_nb.replay import splits
from stream_nb.replay.comparison import Compare, Comparison
from stream_nb.replay.feed import Feed, Listener, Progress
from stream_nb.replay.folds import READING_SHARE, Examples, FoldScores
from stream_nb.replay.result import Result
from stream_nb.replay.sources import require_times, with_declarations
from stream_nb.settings.overrides import configure

DEFAULT_FOLDS = 10


def evaluate(
    data: Any,
    settings: EngineSettings | None = None,
    *,
    folds: int | None = None,
    holdout: float | None = None,
    seed: int = 0,
    reading: ReadOptions | None = None,
    compare: Compare = (),
    predictions: StrPath | None = None,
    progress: Listener | None = None,
    **choices: Any,
) -> Result:
    """Test on rows that the model has not learned, in splits that keep each class's share.

    Takes `folds` (10 by default), or `holdout`, the share of the rows to test on. The result's
    model has learned every row after folds, and the training rows after a holdout. The other
    arguments are those of `replay`.
    """
    _check(folds, holdout, seed)
    settings = configure(settings, **choices)
    require_times(data, settings)
    data, settings = with_declarations(data, settings, reading, keep_text=predictions is not None)
    comparison = Comparison(settings, compare)
    engine = comparison.engine()
    feed = Feed(data, engine, reading, keep_text=predictions is not None)
    tell = progress or (lambda _: None)
    with (
        feed.opened(predictions) as writer,
        closing(Examples(comparison, engine, seed)) as examples,
    ):
        examples.read(feed, tell, keep_rows=writer is not None)
        if holdout is None:
            folds = folds or DEFAULT_FOLDS
            assigned = splits.into_folds(examples.strata.rows, folds, seed)
        else:
            assigned = splits.held_out(examples.strata.rows, holdout, seed)
        rounds = (folds or 1) * len(engine.views)
        performances: dict[str, Performance] = {}
        fractions = iter(np.linspace(READING_SHARE, 1, rounds + 1)[1:].tolist())
        for name in engine.views:
            writes = writer is not None and name == engine.settings.champion
            scores = FoldScores(examples, name, assigned, keep=writes)
            for fold in range(folds or 1):
                scores.test(fold, trained := examples.train(name, assigned != fold))
                tell(Progress(feed.rows, next(fractions)))
            performances[comparison.title(name)] = scores.performance()
            if name == engine.settings.champion:
                learned = assigned >= 0 if folds else assigned == splits.TRAINING_ONLY
                points, tenants = scores.sample.points(), scores.tenants(learned)
                if writer:
                    scores.write(writer)
                champion = examples.train(name, learned) if folds else trained
    tested = np.count_nonzero(assigned == 0)
    split = f"learned {len(assigned) - tested:,} rows and tested {tested:,}"
    return Result(
        method="folds" if folds else "holdout",
        description=f"{f'{folds}-fold cross-validation' if folds else split}, seed {seed}",
        sources=feed.names,
        events=len(assigned),
        remarks=feed.remarks(),
        hints=engine.hints(champion),
        performances=performances,
        saved=champion.export(),
        points=points,
        tenants=tenants,
    )


def _check(folds: int | None, holdout: float | None, seed: int) -> None:
    if folds is not None and holdout is not None:
        raise UserError("give --folds or --holdout, not both")
    if folds is not None and folds < 2:
        raise UserError(f"--folds must be 2 or more, not {folds}")
    if holdout is not None and not 0 < holdout < 1:
        raise UserError(f"--holdout is the share of rows to test on, such as 0.2, not {holdout:g}")
    if seed < 0:
        raise UserError("--seed cannot be negative")
