"""Users' text in the Markdown summary."""

import html
import re

from perfkit.tracker.formatting import printable

# An underscore within a word is inert, and benchmarks' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_MENTION = re.compile(r"[@#](?=\w)")


def markdown_text(text: str) -> str:
    """Users' text on one line, where it can neither format, link nor mention anyone."""
    escaped = _MARKUP.sub(r"\\\g<0>", html.escape(printable(" ".join(text.split())), quote=False))
    return _MENTION.sub(r"\g<0>&#8203;", escaped)
