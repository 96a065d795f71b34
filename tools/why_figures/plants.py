"""A small program that handles orders, and the slowdowns that can be planted in it.

Each plant lies in one stage of the program. Its `guilty` functions were named before any run: the
one whose code or constant is edited, or the dependency's; for an added call, also the one called.
"""

from typing import NamedTuple

SOURCES = {
    "shop/__init__.py": "",
    "shop/limits.py": "ROUNDS = 2\nWINDOW = 4\n",
    "shop/text.py": """
import functools
import re

FIELD = re.compile(r"(\\w+)=(\\w+)")


def parse(lines):
    records = []
    for line in lines:
        records.append(dict(FIELD.findall(line)))
    return records


def match_codes(lines):
    found = 0
    patterns = [re.compile(f"sku={digit}[0-9]+") for digit in range(3)]
    for line in lines:
        found += any(each.search(line) for each in patterns)
    return found


@functools.lru_cache(None)
def slug(name):
    return "-".join(clean(word) for word in name.split())


def clean(word):
    return "".join(letter for letter in word.lower() if letter.isalnum())


def slugs(names):
    return [slug(name) for name in names]


def render(records):
    rows = []
    for record in records:
        rows.append(f"{record['id']},{record['sku']}")
    return "\\n".join(rows)
""",
    "shop/orders.py": """
import copy
import hashlib

from shop import limits


class Ledger:
    def __init__(self):
        self.totals = {}

    def post(self, record):
        key = record["sku"]
        self.totals[key] = self.totals.get(key, 0) + record["count"]


def check(record):
    return all(isinstance(key, str) and value is not None for key, value in record.items())


def book(records):
    ledger = Ledger()
    for record in records:
        ledger.post(record)
    return ledger


def unique(ids):
    seen, kept = set(), []
    for each in ids:
        if each not in seen:
            seen.add(each)
            kept.append(each)
    return kept


def sign(line):
    digest = line.encode()
    for _ in range(limits.ROUNDS):
        digest = hashlib.sha256(digest).digest()
    return digest


def sign_all(lines):
    return [sign(line) for line in lines]


def discount(records):
    changed = []
    for record in records:
        record = dict(record)
        record["count"] -= 1
        changed.append(record)
    return changed
""",
    "shop/numbers.py": """
import numpy as np
import units

from shop.limits import WINDOW


def smooth(values):
    means = []
    for index in range(len(values)):
        total = 0
        for value in values[index : index + WINDOW]:
            total += value
        means.append(total)
    return means


def largest(array):
    return np.partition(array, -10)[-10:]


def energy(array):
    return (array * array * array).sum()


def convert_all(values):
    return [units.convert(value, "lb") for value in values]
""",
    "shop/batch.py": """
from shop import numbers, orders, text

STAGES = {
    "parse": lambda data: text.parse(data.lines),
    "match_codes": lambda data: text.match_codes(data.lines),
    "slugs": lambda data: text.slugs(data.names),
    "render": lambda data: text.render(data.records),
    "book": lambda data: orders.book(data.records),
    "unique": lambda data: orders.unique(data.ids),
    "sign_all": lambda data: orders.sign_all(data.lines),
    "discount": lambda data: orders.discount(data.records),
    "smooth": lambda data: numbers.smooth(data.values),
    "largest": lambda data: numbers.largest(data.array),
    "energy": lambda data: numbers.energy(data.array),
    "convert_all": lambda data: numbers.convert_all(data.values),
}


def process(data, repeats):
    for name, count in repeats.items():
        for _ in range(count):
            STAGES[name](data)
""",
    "benchmarks/__init__.py": """
import json
import pathlib
import random
import types

import numpy as np
from shop import batch

draw = random.Random(0)
records = [{"id": at, "sku": draw.randrange(999), "count": 1 + at % 5} for at in range(40)]
DATA = types.SimpleNamespace(
    records=records,
    lines=[" ".join(f"{key}={value}" for key, value in each.items()) for each in records],
    names=[f"Blue Widget {each['count']}" for each in records],
    ids=draw.sample(range(9999), 150),
    values=[draw.random() for _ in range(100)],
    array=np.random.default_rng(0).normal(size=3000),
)
REPEATS = json.loads(pathlib.Path(__file__).with_name("repeats.json").read_text())


def time_process():
    batch.process(DATA, REPEATS)
""",
}
DEPENDENCY = """
FACTORS = {"kg": 1.0, "g": 0.001, "oz": 0.028, "st": 6.35, "lb": 0.454}


def factor(unit):
    return FACTORS[unit]


def convert(value, unit):
    return value * factor(unit)
"""


class Plant(NamedTuple):
    kind: str
    stage: str
    guilty: tuple[str, ...]
    file: str
    edits: dict[str, str]


PLANTS = [
    Plant(
        "an added call",
        "book",
        ("Ledger.post", "check"),
        "shop/orders.py",
        {'        key = record["sku"]': '        check(record)\n        key = record["sku"]'},
    ),
    Plant(
        "an added library call",
        "discount",
        ("discount",),
        "shop/orders.py",
        {"record = dict(record)": "record = copy.deepcopy(record)"},
    ),
    Plant(
        "a dropped cache", "slugs", ("slug",), "shop/text.py", {"@functools.lru_cache(None)\n": ""}
    ),
    Plant(
        "a quadratic loop",
        "unique",
        ("unique",),
        "shop/orders.py",
        {"each not in seen": "each not in kept"},
    ),
    Plant(
        "a quadratic join",
        "render",
        ("render",),
        "shop/text.py",
        {"""['sku']}")\n""": """['sku']}")\n        size = sum(len(row) for row in rows)\n"""},
    ),
    Plant(
        "a regex compiled in a loop",
        "match_codes",
        ("match_codes",),
        "shop/text.py",
        {
            "    patterns = [": "    for line in lines:\n        patterns = [",
            "range(3)]\n    for line in lines:\n": "range(3)]\n",
        },
    ),
    Plant("a changed constant", "sign_all", ("sign",), "shop/limits.py", {"= 2": "= 9"}),
    Plant("a changed import", "smooth", ("smooth",), "shop/limits.py", {"= 4": "= 40"}),
    Plant(
        "a slower numpy call",
        "largest",
        ("largest",),
        "shop/numbers.py",
        {"np.partition(array, -10)": 'np.sort(array, kind="stable")'},
    ),
    Plant(
        "a slower numpy operator",
        "energy",
        ("energy",),
        "shop/numbers.py",
        {"array * array * array": "array**3"},
    ),
    Plant(
        "a dependency",
        "convert_all",
        ("factor",),
        "units.py",
        {"FACTORS[unit]": "{key.lower(): each for key, each in FACTORS.items()}[unit.lower()]"},
    ),
]
