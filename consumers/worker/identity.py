"""A worker's transactional id. Brokers keep each for a week, so retries must not use them up."""

import uuid

from consumers.hanging import all_ended
from consumers.kafka import Cluster
from consumers.topics import Layout


class Identity:
    """Hands out the transactional id for each of a worker's writers."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._id: str | None = None
        self.used = False
        """Whether a transaction has begun under the id since it was last handed out."""

    def take(self, cluster: Cluster, layout: Layout) -> str:
        """The id for the next writer: the last one's, unless a transaction of it may hang.

        Under that id, the next commit or abort would end the hanging one too, perhaps wrongly.
        """
        if self._id is None or (self.used and not all_ended(cluster, layout)):
            self._id = f"{self._group}-{uuid.uuid4().hex}"
        self.used = False
        return self._id
