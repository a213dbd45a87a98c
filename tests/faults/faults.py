"""The faults. Each strikes a campaign while events flow, and returns once it is over."""

import signal
import time
from contextlib import contextmanager

from confluent_kafka.admin import NewPartitions

from tests.broker.topics import PATIENCE


@contextmanager
def under_load(campaign):
    """Events flow before the fault, so that some are waiting for labels, and until it is over."""
    with campaign.feed.flowing():
        time.sleep(campaign.random.uniform(0.2, 0.5))
        yield
        campaign.muster()


def kill(campaign):
    with under_load(campaign):
        campaign.dismiss().kill()


def freeze(campaign):
    """A zombie: stopped at any moment, and woken after its partitions have moved on."""
    with under_load(campaign):
        worker = campaign.dismiss()
        worker.pause()
        _wake_late(campaign, worker)


def freeze_before_idle_checkpoint(campaign):
    """A zombie with no open transaction to time out, about to write a checkpoint of old state."""
    campaign.set_trap("idle-checkpoint", "freeze")
    worker = _spring(campaign)
    with under_load(campaign):
        _wake_late(campaign, campaign.dismiss(worker))


def join_and_leave(campaign):
    with under_load(campaign):
        campaign.hire()
        campaign.await_crew()
        assert campaign.dismiss().stop() == 0


def rebalance_during_restore(campaign):
    """A worker leaves, and another joins while one still restores what it left."""
    with under_load(campaign):
        leaver = campaign.dismiss()
        campaign.set_trap("restore", "hold")
        assert leaver.stop() == 0
        _, hold = campaign.trapped()
        campaign.hire()
        campaign.await_crew()
        hold.unlink()


def kill_during_restore(campaign):
    with under_load(campaign):
        victim = campaign.dismiss()
        campaign.set_trap("restore", "kill")
        victim.kill()
        campaign.dismiss(_spring(campaign)).wait()


def in_commit(campaign, step, action):
    """An error, SIGKILL or SIGSTOP right after one step of a commit."""
    with under_load(campaign):
        campaign.set_trap(step, action)
        worker = _spring(campaign)
        if action == "kill":
            campaign.dismiss(worker).wait()
        elif action == "freeze":
            _wake_late(campaign, campaign.dismiss(worker))


def restart_broker(campaign, cluster):
    with under_load(campaign):
        node = campaign.random.choice(cluster.nodes)
        cluster.stop(node)
        cluster.start(node)
        campaign.await_progress()


def kill_leader(campaign, cluster):
    """SIGKILL the leader of a state partition. The others must serve before it comes back."""
    with under_load(campaign):
        metadata = campaign.topics.admin.list_topics(campaign.state, timeout=30)
        partitions = metadata.topics[campaign.state].partitions
        leader = partitions[campaign.random.randrange(len(partitions))].leader
        cluster.kill(leader)
        if len(cluster.nodes) > 1:
            campaign.await_progress()
        cluster.start(leader)
        campaign.await_progress()


def poison(campaign):
    """A record that makes the engine raise, after it has learned the batch."""
    with under_load(campaign):
        campaign.feed.poison()


def rolling_restart(campaign):
    """Each worker in turn takes settings that add a challenger and declare a field, or don't."""
    per = {"per": campaign.settings["model"].get("per", "")}
    changed = {
        "model": per | {"categorical": ["colour"], "alpha": 0.5},
        "challengers": [{"name": "other", "half_life": campaign.random.choice([50, 500])}],
    }
    if campaign.settings.get("challengers"):
        changed = {"model": per, "challengers": []}
    campaign.settings |= changed
    with under_load(campaign):
        for worker in list(campaign.crew):
            assert campaign.dismiss(worker).stop() == 0
            campaign.muster()


def edit_and_undo(campaign):
    """With the workers stopped, a rename is killed in a commit, done, and undone."""

    def rename(old, new):
        words = ["model", "rename", "--class", old, "--to", new, "--config", campaign.config()]
        log = campaign.folder / f"edit-{campaign.random.randrange(10**9)}.log"
        command = campaign.launch([*map(str, words)], log, None)
        status = command.wait(PATIENCE)
        assert "Traceback" not in command.output(), log
        # A command that is cut off is run again, and may find that it had got through.
        return 0 if f"there is no class {old!r}" in command.output() else status

    with under_load(campaign):
        campaign.await_progress()
        while campaign.crew:
            assert campaign.dismiss().stop() == 0
        campaign.set_trap(campaign.random.choice(["waiting", "state", "offsets"]), "kill")
        campaign.until(lambda: rename("ant", "edited") == -signal.SIGKILL, "the edit to be killed")
        campaign.until(lambda: rename("ant", "edited") == 0, "the rename")
        campaign.until(lambda: rename("edited", "ant") == 0, "its undoing")


def add_partition(campaign):
    """Keys move to other partitions while their events wait."""
    count = campaign.sources[campaign.input] + 1
    with under_load(campaign):
        campaign.topics.admin.create_partitions([NewPartitions(campaign.input, count)])[
            campaign.input
        ].result()
        campaign.sources[campaign.input] = count
        campaign.until(lambda: campaign.feed.knows(campaign.input, count), "the new partition")


def _spring(campaign):
    worker, file = campaign.trapped()
    file.unlink()
    return worker


def _wake_late(campaign, zombie):
    campaign.await_crew()
    # Its open transaction may hold up the others until it times out. Either order must be safe.
    if campaign.random.random() < 0.7:
        campaign.await_progress()
    zombie.resume()
    campaign.crew.append(zombie)
