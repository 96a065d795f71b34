"""perfkit's public API: the names in `__init__.pyi`, and `perfkit.bench`. All else is private."""

import lazy_loader

# Each name loads on first use, so that `import perfkit` costs neither torch nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
