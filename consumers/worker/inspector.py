"""Background checks for hanging transactions, and for topics that were made anew."""

import threading
from contextlib import suppress

from consumers.hanging import HangWatch
from consumers.kafka import Cluster, Interrupted
from consumers.topics import Layout
from stream_nb.errors import UserError

INSPECT_SECONDS = 2.0


class Inspector:
    """Checks on a thread of its own. Failures are left to the loop, which meets them too."""

    def __init__(self, cluster: Cluster, layout: Layout, watch: HangWatch) -> None:
        self.hanging: str | None = None
        """The transaction that hangs, in words."""
        self.made_anew = False
        """Whether a topic that is read has another id by now."""
        self._cluster, self._layout, self._watch = cluster, layout, watch
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="inspector", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        cluster, layout = self._cluster, self._layout
        while not self._closed.wait(INSPECT_SECONDS):
            with suppress(Interrupted, UserError):
                ids = {topic: cluster.describe_topic(topic).id for topic in layout.ids}
                self.made_anew = ids != layout.ids
                self.hanging = self._watch.look(cluster, layout)

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1)
