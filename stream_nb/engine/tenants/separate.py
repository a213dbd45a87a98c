"""Adaptive tenants: each one's steps are handed to a learner of its own."""

from collections import Counter

import numpy as np

from stream_nb.engine.models.view import most_learned
from stream_nb.engine.tenants.part import TenantPart
from stream_nb.engine.tenants.view import TenantView
from stream_nb.features import short_texts
from stream_nb.model.admission import admit
from stream_nb.model.arrays import NO_CLASS, Indexes
from stream_nb.model.prequential import Forecast, Memos, Reasons
from stream_nb.model.tenants.rows import by_tenant, own_rows
from stream_nb.model.tenants.run import Lessons, Ran


def run_apart(view: TenantView, part: TenantPart | None, lessons: Lessons, memos: Memos) -> Ran:
    """What `run` does for a pool."""
    batch, steps, classes, tenants = lessons
    explain, limits, learned = view.settings.explain > 0, view.reader.rules.limits, view.learned
    predictions, size = steps.predicts.cumsum() - 1, int(np.count_nonzero(steps.predicts))
    reasons = Reasons.empty(size * explain, len(batch.cells.values) * explain, 0)
    names = np.full((size, 1), NO_CLASS, np.int32)
    forecast = Forecast.blank(size, 1, memos.earlier.shape[1])
    ran = Ran(forecast, reasons, [], names, {}, Counter(), Counter(), Counter())
    for number, places in by_tenant(tenants):
        own = steps.select(places)
        learns = bool((own.labels != NO_CLASS).any())
        if not (learns or learned[number]):
            continue
        merged, stores = view.separate(number), view.stores(number)
        store = part.store(number) if part and (learns or number in part.separate) else None
        learner = merged.learner if store else merged.standalone(stores)
        if store and stores and not store.learner.statistics.learned:
            store.learner.adopt(most_learned(stores))
        rows, renumbered = np.unique(own.rows, return_inverse=True)
        its, cells = own_rows(batch, rows)
        lesson, refused, overflow, unplaced = admit(
            learner.statistics, its, own._replace(rows=renumbered), classes, limits
        )
        share = store.share(learner, its, lesson) if store else None
        made = predictions[places[own.predicts]]
        remembered = _own_memos(memos, places, made)
        said, why = short_texts.run(learner, its, lesson, share, explain=explain, memos=remembered)
        ran = _noted(ran, made, said, learner.statistics.classes)
        if explain:
            reasons.cells[cells] = why.cells
            reasons.chosen[made], reasons.rival[made], reasons.prior[made] = why[:3]
        ran.refused.update({int(places[step]): cause for step, cause in refused.items()})
        ran.overflow.update(overflow)
        ran.unplaced.update(unplaced)
        if learner.screen:
            ran.wild.update(learner.screen.found)
            learner.screen.found.clear()
    return ran


def _own_memos(memos: Memos, places: Indexes, made: Indexes) -> Memos:
    """The memos for some steps, of which `made` are the predictions."""
    rows, earlier = memos.rows[places], len(memos.earlier)
    return memos._replace(
        rows=np.where(rows < earlier, rows, earlier + made.searchsorted(rows - earlier))
    )


def _noted(ran: Ran, made: Indexes, said: Forecast, classes: list[str]) -> Ran:
    """With one tenant's predictions in their places."""
    if (more := len(classes) - ran.names.shape[1]) > 0:
        wider = (0, 0), (0, more)
        forecast = ran.forecast._replace(probabilities=np.pad(ran.forecast.probabilities, wider))
        ran = ran._replace(
            forecast=forecast, names=np.pad(ran.names, wider, constant_values=NO_CLASS)
        )
    columns = np.arange(len(classes))
    ran.names[made, : len(classes)] = np.where(
        columns < said.known[:, None], columns + len(ran.classes), NO_CLASS
    )
    ran.classes.extend(classes)
    ran.forecast.probabilities[made, : len(classes)] = said.probabilities
    _, predicted, known, learned, memos = ran.forecast
    predicted[made], known[made], learned[made], memos[made] = said[1:]
    return ran
