"""Keeping waiting events within their labels' reach, once the champion gains or loses tenants.

Ids are per tenant only if the champion has tenants, so each id's key in the join then changes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stream_nb.engine.join.arrivals import Arrivals, LabelRecord
from stream_nb.engine.join.hashes import Keys, hash_ids, hash_tenants
from stream_nb.engine.join.join import Join
from stream_nb.engine.join.queue import EARLY, IN_DOUBT, SETTLED, WAITING
from stream_nb.engine.join.rows import Rows
from stream_nb.engine.join.tenants import with_tenant
from stream_nb.engine.records.waiting import ID, tenants_of_rows
from stream_nb.engine.stores.store import unpack
from stream_nb.model.arrays import Codes
from stream_nb.table.times import NO_TIME


def rekey(join: Join, pulse: Callable[[], None] = lambda: None) -> None:
    """Give what waits the keys that the settings ask for, unless it has them."""
    pointers: list[tuple[Keys, Codes]] = []

    def rekeyed(entries: Arrivals) -> Arrivals:
        pulse()
        kinds, keys = entries.columns.kinds, entries.columns.keys.copy()
        rows = entries.carried.take(np.where(kinds >= WAITING, entries.columns.rows, -1))
        ids, events = rows.unpack(ID)
        keys[events] = hash_ids(ids.keys).take(ids.cells.codes)
        if join.per_tenant:
            tenants = hash_tenants(tenants_of_rows(rows))
            own, keys = keys, with_tenant(keys, tenants.astype(np.uint64))
            pointed = np.isin(kinds, [WAITING, IN_DOUBT]) & (tenants > 0)
            pointers.append((own[pointed], (keys[pointed] >> np.uint64(32)).astype(np.uint32)))
        else:
            early = np.flatnonzero(kinds == EARLY).tolist()
            keys[early] = hash_ids([unpack(rows.row(at), LabelRecord).id for at in early])
        return replace(entries, columns=entries.columns._replace(keys=keys))

    if join.keyed_per_tenant != join.per_tenant and len(join):
        join.rewrite(rekeyed)
    join.keyed_per_tenant = join.per_tenant
    for keys, halves in pointers:  # See join/tenants.py.
        arrivals = Arrivals.of(SETTLED, keys, np.full(len(keys), NO_TIME), fingerprints=halves)
        for plan in join.take(arrivals, until=NO_TIME):
            join.keep(Rows.of([b""] * len(plan.kept)))
        pulse()
