"""The `perfkit` section of asv.conf.json, and what a series may declare about itself."""

import ast
import re
import textwrap
import warnings
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from perfkit.errors import PerfkitError

PAIRED_THRESHOLD = 0.03
"""The smallest change that a paired run counts, where a series declares none."""
BUILD_BIAS = 0.003
"""The `bias` where a series declares none, which `tools/gate_figures.py` measures."""


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _shell_line(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("it is empty, or no line for the shell")
    return text


def _python_code(given: Any) -> Any:
    """Several pieces are so many lines, as in `timeit`."""
    if isinstance(given, list | tuple) and all(isinstance(each, str) for each in given):
        given = "\n".join(given)
    if not isinstance(given, str):
        return given
    code = textwrap.dedent(given.replace("\r\n", "\n")).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f", in line {line}" if (line := getattr(error, "lineno", 0)) else ""
        raise ValueError(f"it is not Python: {getattr(error, 'msg', error)}{where}") from None
    return code


def _statement(code: str) -> str:
    body = ast.parse(code).body
    if not body:
        raise ValueError("it is empty")
    if any(isinstance(at, ast.alias) and at.name == "*" for at in ast.walk(ast.Module(body, []))):
        raise ValueError("`import *` belongs in the setup")
    return code


def _value_pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    if groups > 1 or not text:
        raise ValueError("it needs one group, round the number, and (?:...) for any other")
    return text


ShellLine = Annotated[str, AfterValidator(_shell_line)]
PythonCode = Annotated[str, BeforeValidator(_python_code)]
Direction = Annotated[Literal["lower", "higher", "neither"], BeforeValidator(_lower_case)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Threshold = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Declaration(BaseModel):
    """How to judge a series. Undeclared, it is noisy, and lower is better."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    better: Direction = "lower"
    exact: bool = False
    tolerance: Amount = 0.0
    """The fraction by which an exact series may move unremarked."""
    absolute_tolerance: Amount = 0.0
    """The same in the series' own unit, for values near zero."""
    threshold: Threshold | None = None
    """The smallest change of a noisy series that matters, as a fraction."""
    bias: Amount | None = None
    """By how much two builds of one commit differ in every pair, as a standard deviation."""

    def moved(self, before: float, after: float) -> bool:
        """Whether two values of an exact series differ by more than the tolerance."""
        allowed = max(self.tolerance * abs(before), self.absolute_tolerance)
        return abs(after - before) > allowed

    def kind(self, *, rose: bool) -> Literal["regression", "improvement"]:
        """What a change means. Where neither direction is better, any change needs a look."""
        is_better = self.better == ("higher" if rose else "lower")
        return "improvement" if is_better else "regression"


class SeriesRule(Declaration):
    match: re.Pattern[str]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: Literal[1] = 1
    series: tuple[SeriesRule, ...] = ()
    reports_dir: str = "reports"
    notify: tuple[str, ...] = ()
    """apprise URLs."""
    notify_failed_nights: bool = True
    aliases: dict[str, str] = {}
    """The present name of each renamed benchmark, by its former name."""
    report_url: str | None = None
    """Where the report is published, for links in notifications."""
    command: ShellLine | None = None
    """The benchmark, in place of an asv suite."""
    pytest: Annotated[str, Field(pattern=r"^[^\x00]+$")] | None = None
    """A file or folder of pytest benchmarks, in place of an asv suite."""
    statement: Annotated[PythonCode, AfterValidator(_statement)] | None = None
    """Python code to time, in place of an asv suite."""
    setup: PythonCode | None = None
    """Python code that runs once in a process, untimed, before the statement."""
    build: ShellLine | None = None
    prepare: ShellLine | None = None
    """Runs, untimed, before every run of the command."""
    incremental: bool = False
    value: Annotated[str, AfterValidator(_value_pattern)] | None = None
    """Finds the number to track in the command's output, in place of its time and memory."""
    better: Direction = "lower"
    """Which way that number improves."""

    @model_validator(mode="after")
    def _check_companions(self) -> Self:
        suites = [f"`{key}`" for key in ("command", "pytest", "statement") if getattr(self, key)]
        if len(suites) > 1:
            raise ValueError(
                f"{' and '.join(suites)} each name a whole suite, so only one may stay"
            )
        if self.build and not suites:
            raise ValueError("`build` goes only with `command`, `pytest` or `statement`")
        needs = [
            ("setup", "statement"),
            ("prepare", "command"),
            ("value", "command"),
            ("better", "value"),
        ]
        for key, needed in [*needs, ("incremental", "command"), ("incremental", "build")]:
            if getattr(self, key) not in (None, False, "lower") and not getattr(self, needed):
                raise ValueError(f"`{key}` goes only with `{needed}`")
        return self

    @property
    def harness(self) -> Literal["asv", "command", "pytest"]:
        """The name of the adapter that runs the benchmarks."""
        return "command" if self.command else "pytest" if self.pytest else "asv"

    def later_names(self, benchmark: str) -> dict[str, str]:
        """The names that a benchmark gets in turn, by the alias that gives each, at most once."""
        names: dict[str, str] = {}
        while found := next(
            (
                (old, new)
                for old, present in self.aliases.items()
                if old not in names and (new := _renamed(benchmark, old, present))
            ),
            None,
        ):
            names[found[0]] = benchmark = found[1]
        return names

    def declaration(self, benchmark: str, attributes: Mapping[str, Any]) -> Declaration:
        """The benchmark function's own `perfkit` attribute, overridden by each matching rule."""
        fields = dict(_declared_in_suite(benchmark, attributes.get("perfkit", {})))
        for rule in self.series:
            if rule.match.search(benchmark):
                fields |= rule.model_dump(exclude_unset=True, exclude={"match"})
        return Declaration.model_construct(**fields) if fields else UNDECLARED


UNDECLARED = Declaration()


def _renamed(benchmark: str, former: str, present: str) -> str | None:
    """A `*` stands for the same text in both names. Two bare names keep the parameters."""
    pattern = re.escape(former).replace(r"\*", "(.*?)", 1)
    parameters = "()" if "(" in former + present else r"(\(.*\)|)"
    if not (found := re.fullmatch(pattern + parameters, benchmark)):
        return None
    return (present.replace("*", found[1], 1) if "*" in former else present) + found.groups()[-1]


def _declared_in_suite(benchmark: str, declared: Any) -> dict[str, Any]:
    if not declared:
        return {}
    try:
        return Declaration.model_validate(declared).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise PerfkitError(
            f"the `perfkit` attribute of {benchmark} is wrong: {first_problem(error)}; "
            f"it is a dict with any of the keys {', '.join(Declaration.model_fields)}"
        ) from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    message = "no such key" if problem["type"] == "extra_forbidden" else problem["msg"]
    message = message.removeprefix("Value error, ")
    return f"{where}: {message}" if where else message
