"""`stream-nb evaluate`."""

from pathlib import Path

from stream_nb import replay as history
from stream_nb.cli.model_flags import NO_MODEL_FLAGS, ModelFlags
from stream_nb.cli.options import NO_READ_FLAGS, ReadFlags, Repeated
from stream_nb.cli.result_flags import NO_RESULT_FLAGS, ResultFlags
from stream_nb.cli.service import ServiceFlags
from stream_nb.errors import UserError


def evaluate(
    *files: str,
    folds: int | None = None,
    holdout: float | None = None,
    seed: int = 0,
    config: Path | None = None,
    set: Repeated = (),
    model: ModelFlags = NO_MODEL_FLAGS,
    results: ResultFlags = NO_RESULT_FLAGS,
    reading: ReadFlags = NO_READ_FLAGS,
) -> None:
    """Cross-validate, or split into train and test. Splits keep each class's share.

    Args:
        files: Any files that replay reads. "-" is standard input.
        folds: The number of folds. By default, 10.
        holdout: In place of folds, the share of the rows to test on, such as 0.2.
        seed: Chooses the split.
        config: The settings file. By default, config.toml if it exists.
        set: Any setting, such as model.text_alpha=0.5. May be repeated.
    """
    if not files:
        raise UserError('name a file to evaluate, or "-" for standard input')
    settings = model.over(ServiceFlags(config=config, set=set).load().engine)
    results.deliver(
        files,
        lambda progress: history.evaluate(
            files,
            settings,
            folds=folds,
            holdout=holdout,
            seed=seed,
            reading=reading,
            compare=model.compare,
            predictions=results.predictions,
            progress=progress,
        ),
    )
