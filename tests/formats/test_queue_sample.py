"""What each version sent through a queue. Never edit a sample; a new version adds its own."""

import json
from pathlib import Path
from typing import get_args

import pytest
from rq import Queue, SimpleWorker

import perfkit
from perfkit.fleet.messages import REPLY, JobRequest, Reply
from perfkit.fleet.queues import machine_queue
from tests.formats.test_tracker_samples import holds
from tests.support.fleet import RedisServer, forked_workers
from tests.support.projects import Project
from tests.support.server import eventually

V1, V2, V3 = (
    json.loads(Path(__file__).with_name(f"queue-v{n}.json").read_text()) for n in (1, 2, 3)
)


def test_every_kind_of_message_is_read_whole():
    kinds = set()
    for sent in V3["jobs"]:
        request = JobRequest.model_validate_json(json.dumps(sent["request"]))
        reply = REPLY.validate_json(json.dumps(sent["reply"]))
        assert holds(request.model_dump(mode="json"), sent["request"])
        assert holds(reply.model_dump(mode="json"), sent["reply"])
        if reply.kind == "result":
            adapter = request.task.result_type()
            value = adapter.dump_python(adapter.validate_python(reply.value), mode="json")
            assert holds(value, sent["reply"]["value"])
        kinds.add(type(reply))
    assert kinds == set(get_args(Reply))


def test_a_command_says_that_the_workers_are_of_version_1(tmp_path, monkeypatch):
    monkeypatch.setattr("perfkit.fleet.executor.START_SECONDS", 0)
    project = Project(tmp_path / "project")
    project.commit()
    with RedisServer(tmp_path) as server:
        SimpleWorker([Queue("perfkit-1-machine-box", server.client)]).register_birth()
        with pytest.raises(perfkit.PerfkitError, match="use queue version 1, not 3; install the"):
            perfkit.compare("HEAD", config=project.config, queue=server.url, machine="box")


@pytest.mark.parametrize("request_", [V1["requests"][0], V2["jobs"][0]["request"]], ids="12")
def test_a_worker_refuses_a_job_of_an_older_version(tmp_path, request_):
    with RedisServer(tmp_path) as server, forked_workers(server, [repr], machine="sample"):
        job = machine_queue(server.client, "sample").enqueue("x", json.dumps(request_))
        eventually(lambda: job.is_failed)
        assert "not of queue version 3" in job.get_meta()["errors"][0][1]
