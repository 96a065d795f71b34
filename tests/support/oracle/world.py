"""A project's true history. Each file of a commit holds a factor of the benchmark's cost."""

import math
import random
from dataclasses import dataclass, field

THRESHOLD = math.log(1.03)
SLOWDOWNS = (1.045, 1.08, 1.08, 1.15, 1.4, 1.4, 2, 4)
SPEED_UPS = (0.9, 0.8, 0.55)


@dataclass
class Commit:
    name: str
    parents: list[str]
    files: dict[str, float]
    edit: str | None = None
    """The file that it changes. A merge changes none of its own."""
    factor: float = 1.0
    reverts: str | None = None


@dataclass
class Debt:
    cause: str
    """A commit's name, or a release of the package."""
    file: str
    left: float
    twins: set[str] = field(default_factory=set)
    """The causes that it cannot be told from, since an unrelated speed-up paid one of them."""


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(f"world {seed}")
        self.commits, self.tags, self.upgrades = {}, {}, []
        self.main = self._commit([], {})
        self.noise = rng.choice([0.003, 0.01, 0.01, 0.02, 0.03])
        self.host_spread = rng.choice([0, 0.02, 0.1, 0.3])
        self.creeps = rng.random() < 0.2
        self.suite_version, self.suite_scale, self.host = 1, 1.0, 1.0
        self.release, self.release_factors = "1", {"1": 1.0}
        self.has_other = False
        for _ in range(2):
            self.main = self._commit([self.main])

    def add_a_day(self):
        """Returns whether a release was tagged aside, for which `--tags` is run too."""
        rng = self.rng
        if rng.random() < 0.08:
            self._force_push()
        if rng.random() < 0.08:
            self.suite_version += 1
            self.suite_scale *= rng.choice([0.3, 0.7, 2])
        if rng.random() < 0.07:
            self.release = str(int(self.release) + 1)
            factor = rng.choice([1, 1.2, 1.5])
            self.release_factors[self.release] = (
                self.release_factors[str(int(self.release) - 1)] * factor
            )
            self.upgrades.append((self.main, self.release, factor))
        changes = [self._change] * rng.choice([0, 1, 1, 1, 2, 2, 3]) + [self._creep] * self.creeps
        changes += [lambda tip: self._commit([tip])] * rng.randint(1, 3)
        rng.shuffle(changes)
        if rng.random() < 0.35:
            cut = rng.randrange(len(changes))
            fork = rng.choice(self.trunk()[-3:])
            for change in changes[:cut]:
                self.main = change(self.main)
            self._merge(fork, changes[cut:])
        else:
            for change in changes:
                self.main = change(self.main)
        if has_hotfix := rng.random() < 0.08:
            self.tags[f"v0.{len(self.tags)}"] = self._commit([rng.choice(self.trunk()[:3])])
        return has_hotfix

    def start_a_night(self):
        self.host = self.rng.lognormvariate(0, self.host_spread)

    def change(self, factor=1.0, file=None, on=None):
        """Add a commit by hand, to the main line or after the commit `on`."""
        edit = file or (f"f{len(self.commits)}" if factor != 1 else None)
        name = self._commit([on or self.main], edit=edit, factor=factor)
        self.main = self.main if on else name
        return name

    def revert(self, commit):
        undone = self.commits[commit]
        return self.change(1 / undone.factor, undone.edit)

    def merge(self, tip, into=None):
        files = self.commits[into or self.main].files | self.commits[tip].files
        name = self._commit([into or self.main, tip], files)
        self.main = self.main if into else name
        return name

    def cost(self, commit, release=None, is_other=False):
        """The files whose names begin with `other` weigh only on a second benchmark."""
        files = self.commits[commit].files
        own = [size for name, size in files.items() if name.startswith("other") == is_other]
        factor = self.release_factors[release or self.release] * self.suite_scale
        return 100 * math.prod(own) * factor

    def trunk(self):
        line = [self.main]
        while parents := self.commits[line[-1]].parents:
            line.append(parents[0])
        return line[::-1]

    def ancestors(self, tip):
        """Oldest first, with a merged branch just before its merge."""
        found = {}

        def visit(name):
            if name not in found:
                for parent in self.commits[name].parents:
                    visit(parent)
                found[name] = None

        visit(tip)
        return list(found)

    def changes(self):
        """Each change of the main line, as its cause, its file and its log ratio."""
        for name in self.ancestors(self.main):
            if (commit := self.commits[name]).factor != 1:
                yield name, commit.edit, math.log(commit.factor)
            for after, release, factor in self.upgrades:
                if after == name and factor != 1:
                    yield release, "the package", math.log(factor)

    def loss(self):
        """What the newest commit has lost against the best level before it."""
        lost = 0.0
        for _, _, size in self.changes():
            lost = max(lost + size, 0.0)
        return lost

    def debts(self):
        """The slowdowns that stand. A speed-up pays its own file's, then the nearest in size."""
        debts = []
        for cause, file, size in self.changes():
            if size > THRESHOLD:
                debts.append(Debt(cause, file, size, {cause}))
            gain = -size
            while gain > 1e-9 and debts:
                debt = min(debts[::-1], key=lambda at: (at.file != file, abs(at.left - gain)))
                if debt.file != file:
                    distance = abs(debt.left - gain)
                    alike = [at for at in debts if abs(at.left - gain) < distance + THRESHOLD / 2]
                    twins = set().union(*(each.twins for each in alike))
                    for each in alike:
                        each.twins = twins
                paid = min(gain, debt.left)
                debt.left, gain = debt.left - paid, gain - paid
                if debt.left < THRESHOLD:
                    debts.remove(debt)
        return debts

    def _commit(self, parents, files=None, **change):
        files = dict(self.commits[parents[0]].files) if files is None else files
        name = f"c{len(self.commits)}"
        if edit := change.get("edit"):
            files[edit] = files.get(edit, 1) * change["factor"]
            if abs(files[edit] - 1) < 1e-9:
                del files[edit]
        self.commits[name] = Commit(name, parents, files, **change)
        return name

    def _change(self, tip):
        rng, files = self.rng, self.commits[tip].files
        newest = self.commits[self.main].files
        # A branch edits no file that the main line has changed since, so no merge has a conflict.
        slow = [at for at, size in files.items() if size > 1.04 and at != "creep"]
        slow = [at for at in slow if newest.get(at) == files[at] or at not in self._on_main()]
        kind = rng.random()
        if slow and kind < 0.3:
            file = rng.choice(slow)
            edits = [at for at in self.ancestors(tip) if self.commits[at].edit == file]
            reverts = edits[0] if len(edits) == 1 and rng.random() < 0.5 else None
            return self._commit([tip], edit=file, factor=1 / files[file], reverts=reverts)
        if (large := [at for at in slow if files[at] > 1.3]) and kind < 0.45:
            file = rng.choice(large)
            return self._commit([tip], edit=file, factor=files[file] ** -rng.choice([0.4, 0.7]))
        factor = rng.choice(SPEED_UPS if kind > 0.9 else SLOWDOWNS)
        return self._commit([tip], edit=f"f{len(self.commits)}", factor=factor)

    def _on_main(self):
        return {self.commits[at].edit for at in self.ancestors(self.main)}

    def _creep(self, tip):
        return self._commit([tip], edit=f"creep{len(self.commits)}", factor=1.01)

    def _merge(self, fork, changes):
        tip, files = fork, dict(self.commits[self.main].files)
        for change in changes:
            tip = change(tip)
            if edit := self.commits[tip].edit:
                files.pop(edit, None)
                files |= {at: size for at, size in self.commits[tip].files.items() if at == edit}
        self.main = self._commit([self.main, tip], files)

    def _force_push(self):
        """Drop the newest commit, or amend it. A branch may still hold the old one."""
        old = self.commits[self.main]
        if len(old.parents) == 1 and len(self.trunk()) > 3:
            self.main = old.parents[0]
            if self.rng.random() < 0.5:
                self.main = self._commit([self.main], edit=old.edit, factor=old.factor)
            self.upgrades = [
                (self.main if at == old.name else at, *rest) for at, *rest in self.upgrades
            ]
