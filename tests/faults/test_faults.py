"""A short run of the fault suite. `python -m tests.faults` is the long one."""

import pytest

from tests.broker.topics import Topics
from tests.faults import faults
from tests.faults.campaign import Campaign
from tests.faults.traps import COMMIT_STEPS, LABEL_STEP


@pytest.mark.parametrize(
    ("client", "labels_topic", "extras"),
    [("confluent", True, {}), ("kafka-python", False, {"tenants": True, "windows": True})],
)
def test_the_guarantees_hold_through_each_kind_of_fault(
    client, labels_topic, extras, new_cluster, tmp_path
):
    cluster = new_cluster()
    topics = Topics(cluster.bootstrap)
    with Campaign(topics, tmp_path, client, labels_topic, seed=0, **extras) as campaign:
        campaign.muster()
        for step in COMMIT_STEPS + [LABEL_STEP] * labels_topic:
            faults.in_commit(campaign, step, "error")
        campaign.verify()
        faults.in_commit(campaign, "offsets", "kill")
        faults.in_commit(campaign, "flushed", "freeze")
        faults.freeze_before_idle_checkpoint(campaign)
        campaign.verify()
        faults.poison(campaign)
        if labels_topic:
            faults.add_partition(campaign)
        faults.rolling_restart(campaign)
        faults.edit_and_undo(campaign)
        faults.rebalance_during_restore(campaign)
        faults.restart_broker(campaign, cluster)
        campaign.verify()
        evidence = campaign.finish()
    assert len(evidence.predictions) > 500
    reasons = {letter.headers["stream-nb-reason"] for letter in evidence.dead_letters}
    assert reasons >= {
        b"failed",
        b"undecodable",
        b"not_an_object",
        b"duplicate_label",
        b"unmatched_label",
    }
