"""What version 1 sent through a queue. Never edit a sample; a new version adds its own."""

import json
from pathlib import Path
from typing import get_args

from perfkit.fleet.messages import Answer, Presence, Reply, Request, Task
from perfkit.tracker.measuring.suite_run import SuiteOutcome
from tests.formats.test_tracker_samples import holds

SAMPLE = json.loads(Path(__file__).with_name("queue-v1.json").read_text())


def read_whole(model, sent):
    read = model.model_validate_json(json.dumps(sent))
    assert holds(read.model_dump(mode="json"), sent)
    return read


def test_every_kind_of_message_is_read_whole():
    read_whole(Presence, SAMPLE["presence"])
    requests = [read_whole(Request, each) for each in SAMPLE["requests"]]
    assert {type(each.task) for each in requests} == set(get_args(Task))
    replies = {name: read_whole(Reply, each) for name, each in SAMPLE["replies"].items()}
    assert {type(each.answer) for each in replies.values()} == set(get_args(Answer))
    outcome = read_whole(SuiteOutcome, replies["done suite"].answer.value)
    assert json.loads(outcome.files.result)["results"]["suite.track_count"][0] == [2]
