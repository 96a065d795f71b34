"""The tables that measuring fills."""

from perfkit.tracker.storage.records import Bisection, CommitRun, Investigation, Night
from perfkit.tracker.storage.store import Table

RUNS = Table("run", CommitRun)
NIGHTS = Table("night", Night)
INVESTIGATIONS = Table("investigation", Investigation)
BISECTIONS = Table("bisection", Bisection)
