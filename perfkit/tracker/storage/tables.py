"""The tables that measuring fills."""

from perfkit.tracker.storage.records import Backlog, Bisection, CommitRun, Investigation, Night
from perfkit.tracker.storage.store import Table

RUNS = Table("run", CommitRun)
BACKLOGS = Table("backlog", Backlog)
NIGHTS = Table("night", Night)
INVESTIGATIONS = Table("investigation", Investigation)
BISECTIONS = Table("bisection", Bisection)
