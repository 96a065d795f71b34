"""Lists the public surface of whichever perfkit is installed, one fact a line.

To record a release, run this file in that release's environment and save the lines whose names its
manual shows.
"""

import dataclasses
import inspect
import json
import tempfile
import typing
from contextlib import chdir
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, TypeAdapter
from typer.main import get_command
from typer.testing import CliRunner

import perfkit
from perfkit.cli.main import build_app
from tests.support.fleet import RedisServer, workers
from tests.support.projects import COUNTER_SUITE, Project, counting
from tests.support.server import serving

# What these hold depends on the project or on the machine.
_VARYING = {"skipped", "op_counts", "failed", "problems"}
_SUITE = f"""{COUNTER_SUITE}
    def describe_benchmark(name, *params):
        count = subject.count()
        node = {{"name": "n", "op": "add", "precision": "fp32" if count < 9 else "bf16"}}
        return {{"version": 1, "nodes": [node | {{"seconds": [count], "values": [count]}}]}}
"""
_PICODET = ("picodet", "--shape", "image=1x3x64x64")


def commands():
    for name, command in get_command(build_app()).commands.items():
        owner = f"command {name}"
        yield owner
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            flags = [*each.opts, *each.secondary_opts]
            for spelling in [f"argument {arguments.index(each)}"] if each in arguments else flags:
                is_flag = getattr(each, "is_flag", False)
                yield f"{owner}: {spelling} {'is a flag' if is_flag else 'takes a value'}"
                if each.required:
                    yield f"{owner}: requires {spelling}"
                elif each.default is not None:
                    yield f"{owner}: {spelling} defaults to {each.default!r}"
                if each.multiple:
                    yield f"{owner}: {spelling} is repeatable"
                if each.envvar:
                    yield f"{owner}: {spelling} reads {each.envvar}"
                for choice in typing.get_args(hints.get(each.name)):
                    if isinstance(choice, str):
                        yield f"{owner}: {spelling} accepts {choice}"


def python_names():
    from perfkit import bench

    for module in (perfkit, bench):
        for name in module.__all__:
            owner, value = f"python {module.__name__}.{name}", getattr(module, name)
            yield owner
            if inspect.isfunction(value):
                yield from _signature(owner, value)
            else:
                yield from (f"{owner}: {each}" for each in _attributes(value))
                yield from _members(owner, value)


def routes(folder):
    project = Project(folder / "served")
    project.commit()
    with serving("--config", project.config) as server:
        description = server.client.get("/openapi.json").json()
    schemas = description["components"]["schemas"]
    for path, methods in description["paths"].items():
        for method, route in methods.items():
            owner = f"route {method.upper()} {path}"
            yield owner
            for each in route.get("parameters", ()):
                yield from (
                    f"{owner}: {at}" for at in _fields(each["name"], each["schema"], schemas)
                )
                if each["required"]:
                    yield f"{owner}: requires {each['name']}"
            parts = {"body": route.get("requestBody", {}), **route["responses"]}
            for name, part in parts.items():
                for content in part.get("content", {}).values():
                    yield from (
                        f"{owner}: {at}" for at in _fields(name, content["schema"], schemas)
                    )


def tracking_results(folder):
    """Run each tracking command and function, on a history in which one commit is to blame."""
    project = Project(folder / "tracked", _SUITE)
    good, _, bad = (project.commit(counting(value)) for value in (5, 5, 9))
    with chdir(project.path):
        yield from _printed("nightly", "main", "--no-build")
        yield from _printed("compare", good, bad, "--no-build", "--markdown")
        yield from _printed("bisect", good, bad, "--no-build")
        yield from _printed("alerts")
        yield from _printed("report")
        yield from _printed("doctor", "--budget", "1s")
        yield from _printed("triage", "mute", "track_count")
        yield from (f"result history: {column}" for column in perfkit.history().columns)
        # These attributes have no declared type, so only a real result shows them.
        graph = perfkit.bisect(good, bad, no_build=True).why.graph
        yield from (f"result bisect: why.graph.{each}" for each in _values(graph))
    with RedisServer(folder) as server, workers(server, folder / "workers", 1) as (worker,):
        yield from _keys("json worker: ", worker.announcement)


def model_results(folder):
    from perfkit.demo.run import DemoResult

    yield from _printed("run", *_PICODET, "--variant", "bf16", "--profile")
    yield from _printed("explain", "squash", "--against", "fp32")
    yield from _printed("ablate", "data-operands")
    yield from _printed("tune", "data-operands", "--max-error=0.1", f"--out={folder}/out.json")
    # The demo takes minutes, and prints this type as it is.
    schema = TypeAdapter(DemoResult).json_schema(mode="serialization")
    yield from (f"json demo: {key}" for key in schema["properties"])


def _signature(owner, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_POSITIONAL or each.kind is each.VAR_KEYWORD:
            yield f"{owner}: takes {each.kind.description} arguments"
            continue
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{owner}: takes {each.name}"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{owner}: takes {each.name} at position {position}"
        if each.default is each.empty:
            yield f"{owner}: requires {each.name}"
        elif each.default is not None and not callable(each.default):
            yield f"{owner}: {each.name} defaults to {each.default!r}"


def _members(owner, cls):
    inherited = {*dir(BaseModel), *dir(tuple), *dir(Exception)}
    for name in dir(cls):
        if not name.startswith("_") and name not in inherited:
            yield f"{owner}: {name}"
            if inspect.isroutine(member := getattr(cls, name, None)):
                yield f"{owner}.{name}"
                yield from _signature(f"{owner}.{name}", member)


def _attributes(hint, around=()):
    """Give the dotted path of each field and property that a value of this type leads to."""
    for argument in typing.get_args(hint):
        yield from _attributes(argument, around)
    if not inspect.isclass(hint) or not hint.__module__.startswith("perfkit") or hint in around:
        return
    fields = {name: each.annotation for name, each in getattr(hint, "model_fields", {}).items()}
    if dataclasses.is_dataclass(hint) or issubclass(hint, tuple):
        fields = typing.get_type_hints(hint)
    for name, member in inspect.getmembers_static(hint):
        if isinstance(member, property | cached_property) and not hasattr(BaseModel, name):
            fields[name] = None
    for name, inner in fields.items():
        if not name.startswith("_"):
            yield name
            # A public class is listed once, under its own name.
            paths = _attributes(inner, (*around, hint, *_public_classes()))
            yield from (f"{name}.{each}" for each in paths)


def _public_classes():
    return [each for name in perfkit.__all__ if inspect.isclass(each := getattr(perfkit, name))]


def _values(value):
    for item in value if isinstance(value, list) else [value]:
        for name, inner in item if isinstance(item, BaseModel) else ():
            yield name
            yield from (f"{name}.{each}" for each in _values(inner))


def _fields(path, schema, schemas):
    """Flatten a JSON schema. A value that may be of several types gives a line for each."""
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    for option in schema.get("anyOf", ()):
        yield from _fields(path, option, schemas)
    if schema.get("type", "null") != "null":
        yield f"{path} is {schema['type']}"
    yield from (f"{path} may be {each}" for each in schema.get("enum", ()))
    if path.startswith("body"):
        yield from (f"requires {path}.{each}" for each in schema.get("required", ()))
    if "items" in schema:
        yield from _fields(f"{path}[]", schema["items"], schemas)
    for name, inner in schema.get("properties", {}).items():
        yield from _fields(f"{path}.{name}", inner, schemas)


def _printed(*arguments):
    result = CliRunner().invoke(build_app(), [*arguments, "--json"], catch_exceptions=False)
    return _keys(f"json {arguments[0]}: ", json.loads(result.stdout))


def _keys(prefix, document):
    for key, value in document.items():
        yield f"{prefix}{key}"
        if value is not None:
            yield f"{prefix}{key} is {'float' if type(value) is int else type(value).__name__}"
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and key not in _VARYING:
                yield from _keys(f"{prefix}{key}.", item)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        parts = [each(Path(scratch)) for each in (routes, tracking_results, model_results)]
        lines = {line for part in (commands(), python_names(), *parts) for line in part}
    # An extension supplies `why.graph`, so real results hold its fields and declared types do not.
    declared = {each for each in lines if each.startswith(("route", "python"))}
    print("\n".join(sorted(lines - {each for each in declared if "why.graph." in each})))
