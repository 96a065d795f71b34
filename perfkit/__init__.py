"""perfkit's public API: the names in `__init__.pyi`, and `perfkit.bench`. All else is private."""

import re
from pathlib import Path

import lazy_loader

# Each name loads on first use, so that `import perfkit` costs neither torch nor pandas.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)

# The light install does not list the lab's names, so that `help` and `import *` work there.
if not Path(__file__).with_name("lab").joinpath("__init__.py").exists():
    _stub = Path(__file__).with_suffix(".pyi").read_text()
    __all__ = sorted({*__all__} - {*re.findall(r"from \.lab\S* import (\w+)", _stub)})


def __dir__() -> list[str]:
    return __all__
