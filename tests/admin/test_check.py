from tests.service.support import events


def said(result, outcome):
    return "\n".join(each["message"] for each in result["findings"] if each["result"] == outcome)


def own_topics(group):
    return {name for name in group.topics.names() if name.startswith(group.group)}


def test_a_new_service_is_tried_and_nothing_is_created(new_group, client, run):
    group = new_group(client, partitions=2)
    group.send((event | {"seq": n} for n, event in enumerate(events(60))), partition=1)
    group.topics.send(group.input, [b"broken"], partition=0)
    status, result = run(group, "check", "--json")
    assert (status, result["passed"], own_topics(group)) == (0, True, {group.input})
    assert f"will create {group.output}, " in said(result, "ok")
    assert "61 records give 60 events to predict and 60 labels" in said(result, "ok")
    assert "tag (categorical), x (gaussian)" in said(result, "ok")
    assert f"undecodable, such as {group.input}[0] at offset 0" in said(result, "warning")
    assert "'seq' only counts upward" in said(result, "warning")
    assert "check events.label" in run(group, "check", events={"label": "truth"})[1]


def test_what_would_stop_a_worker_fails(new_group, run):
    def failures(group, **tables):
        status, result = run(group, "check", "--json", **tables)
        assert (status, result["passed"]) == (1, False)
        return said(result, "failed")

    group = new_group()
    assert "create the topic" in failures(group, topics={"replicas": 3})
    assert "topics.labels, which is not set" in failures(group, labels={"id": "ref"})
    group.topics.send(group.input, [b"broken"])
    assert "give 0 events" in failures(group)
    group.send(events(9))
    group.drain()
    assert "has learned 9 events" in run(group, "check")[1]
    assert "stream-nb model reset" in failures(group, model={"name": "other"})
    assert "learns that field anew" in " ".join(
        run(group, "check", "--set", 'model.categorical=["x"]')[1].split()
    )
    loose = group.topics.create()
    assert "cleanup.policy=delete" in failures(group, topics={"waiting": loose})


def test_the_topic_of_labels_is_tried_and_its_dead_letters_are_found_by_id(new_group, run):
    group = new_group()
    labels = group.service.settings["topics"]["labels"] = group.topics.create()
    group.topics.send(labels, [b'{"ref": "e1", "label": "a"}', b'{"ref": "e2"}'])
    status, result = run(group, "check", "--json")
    assert (status, said(result, "failed")) == (1, "its last 2 records give 0 labels")
    assert "no field 'id'; see labels.id" in said(result, "warning")
    status, result = run(group, "check", "--json", labels={"id": "ref"})
    assert status == 0
    assert "give 1 label\nclasses: a" in said(result, "ok")
    assert f"{labels}[0] at offset 1: no field 'label'" in said(result, "warning")
    with group.worker(labels={"id": "ref"}) as running:
        running.until(lambda: running.total("rejected"))
    _, [letter] = run(group, "tail", "--dead-letters", "--id", "e2", "--json", labels={"id": "ref"})
    assert (letter["topic"], letter["offset"]) == (labels, 1)
