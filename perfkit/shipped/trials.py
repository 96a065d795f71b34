"""What is tried in a child process. It is all here, so that a child imports only its engine."""

import time
from dataclasses import replace

from perfkit.shipped.accuracy import relative_error
from perfkit.shipped.engines import Settings
from perfkit.shipped.model import ShippedModel
from perfkit.shipped.timing import interleaved_seconds

_SECONDS_EACH = 0.5


def cold_start(model: ShippedModel, settings: Settings) -> tuple[float, float]:
    """Return the seconds of loading and of the first inference, without the library's import."""
    assert model.engine.version
    begun = time.perf_counter()
    session = model.load(settings)
    loaded = time.perf_counter()
    session.run(model.inputs)
    return loaded - begun, time.perf_counter() - loaded


def judge(model: ShippedModel, settings: Settings, max_error: float | None) -> tuple[float, bool]:
    """Return the error, and whether it makes the result wrong."""
    session = model.load(settings)
    error = model.accuracy_of(session, settings).error
    return error, error > max_error if max_error else model.is_wrong(error, session, settings)


def side_by_side(model: ShippedModel, *settings: Settings) -> list[list[float]]:
    sessions = list(map(model.load, settings))
    for session in sessions:
        session.run(model.inputs)
    return interleaved_seconds([each.bind(model.inputs) for each in sessions], _SECONDS_EACH)


def worst_value(model: ShippedModel, settings: Settings) -> tuple[str, float]:
    """Name the value that is furthest from the reference, with its error."""
    errors = model.accuracy_of(model.load(settings), settings).errors
    names = [name for expected in model.references() for name in model.compared_values(expected)]
    return max(zip(names, errors, strict=True), key=lambda each: each[1])


def error_of(model: ShippedModel, settings: Settings, value: str) -> float:
    """Return the error of one value inside the model."""
    tried = Settings(optimized=False), settings
    plain, ours = (model.load(replace(each, exposed=(value,))) for each in tried)
    return max(
        relative_error(ours.run(inputs)[value], plain.run(inputs)[value])
        for inputs in model.samples()
    )
