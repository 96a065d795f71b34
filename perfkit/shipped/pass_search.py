"""Finds, in few trials, the passes that a fault needs and the op at which it starts."""

from collections.abc import Callable, Collection, Iterator, Sequence

from perfkit.shipped.outline import Op, Outline

Cures = Callable[[frozenset[str]], bool]
_MOST_GROUPS = 8


def groups(passes: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield all the passes, then their halves, quarters and eighths."""
    count = 1
    while count <= min(_MOST_GROUPS, len(passes)):
        yield from (
            passes[len(passes) * part // count : len(passes) * (part + 1) // count]
            for part in range(count)
        )
        count *= 2


def find_culprits(passes: Sequence[str], cures: Cures) -> list[str]:
    """Return a smallest set of passes whose removal cures the fault, or none if none was found.

    Removing all of them may not cure it: some models need a pass to run at all, and the passes
    that save time can hide one that wastes it. So smaller groups are tried next.
    """
    group = next((each for each in groups(passes) if cures(frozenset(each))), None)
    return culprits_among(group, cures) if group else []


def culprits_among(passes: Sequence[str], cures: Cures) -> list[str]:
    """Removing all of `passes` cures the fault.

    Each bisection finds the pass at which the fault first appears as they run in order. An earlier
    pass that only prepared the ground for it is not blamed.
    """
    culprits: list[str] = []
    while len(culprits) < len(passes) and not (culprits and cures(frozenset(culprits))):
        rest = [name for name in passes if name not in culprits]
        good, bad = 0, len(rest)
        while bad - good > 1:
            middle = (good + bad) // 2
            if cures(frozenset([*culprits, *rest[middle:]])):
                good = middle
            else:
                bad = middle
        culprits.append(rest[good])
    for name in culprits[:-1]:
        if cures(frozenset(culprits) - {name}):
            culprits.remove(name)
    return culprits


def first_wrong_op(
    outline: Outline, wrong: str, readable: Collection[str], is_wrong: Callable[[str], bool]
) -> Op | None:
    """Find an op on the way to the value `wrong` whose result is wrong, and its operands right.

    Values are read one at a time, since reading one can prevent the very fusion that is at fault.
    """
    found = outline.leading_to([wrong])
    suspects = [op for op in found[:-1] if op.outputs[0] in readable]
    while suspects:
        value = suspects[len(suspects) // 2].outputs[0]
        before = outline.leading_to([value])
        earlier = {op.outputs[0] for op in before}
        if is_wrong(value):
            found = before
            suspects = [op for op in suspects if op.outputs[0] in earlier - {value}]
        else:
            suspects = [op for op in suspects if op.outputs[0] not in earlier]
    return found[-1] if found else None
