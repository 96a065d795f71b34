"""A cast inside the bf16 region."""

from perfkit.lab.runtime.expression import home_of
from perfkit.lab.runtime.tuned_kernel import Kernel, Site, tuned


@tuned("cast")
def cast(site: Site) -> Kernel | None:
    """A placed cast has nothing left to do: the region's own conversions are the cast."""
    if site.precision != "bf16":
        return None
    home = home_of(site.operands[0])
    return Kernel("bf16 region", site.operands[0], () if home is None else (home,))
