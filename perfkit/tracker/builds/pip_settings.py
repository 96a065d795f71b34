"""The user's pip configuration, which uv does not read by itself."""

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from virtualenv.seed.wheels.embed import BUNDLE_FOLDER

from perfkit.errors import PerfkitError
from perfkit.tracker.builds.interpreter import local_path

_UV_VARIABLES = {
    "build-constraint": "UV_BUILD_CONSTRAINT",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "constraint": "UV_CONSTRAINT",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "proxy": "ALL_PROXY",
    "retries": "UV_HTTP_RETRIES",
    "timeout": "UV_HTTP_TIMEOUT",
    "trusted-host": "UV_INSECURE_HOST",
    "uploaded-prior-to": "UV_EXCLUDE_NEWER",
}
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")


class PipSettings:
    def __init__(self, variables: Mapping[str, str], root: Path) -> None:
        """Read them as `pip install` would in a new environment, in the folder `root`."""
        parser = configparser.RawConfigParser()
        try:
            parser.read(_files(variables), encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            raise PerfkitError(f"pip's configuration is not valid: {cause}; correct it") from None
        given = [each for at in ("global", "install") if at in parser for each in parser.items(at)]
        given += [(name[4:], text) for name, text in variables.items() if name.startswith("PIP_")]
        self._values = {
            name.lower().replace("_", "-").lstrip("-").removeprefix("default-"): text.split()
            for name, text in given
            if text.strip()
        }
        for key in self._values.keys() & {"cert", "client-cert"}:
            path = root / os.path.expanduser(" ".join(self[key]))
            if not path.exists():
                raise PerfkitError(f"pip's {key}, {path}, does not exist; correct that setting")
            self._values[key] = [str(path)]
        for key in ("constraint", "build-constraint"):
            self._values[key] = [at if "://" in at else str(root / at) for at in self[key]]
        indexes = [*self["extra-index-url"], *(self["index-url"] or ["https://pypi.org/simple"])]
        self.indexes = [] if self._says("no-index", _YES) else _existing(indexes, root)
        # asv's virtualenv brings pip and setuptools, so that no index has to offer them.
        self.links = _existing([*self["find-links"], str(BUNDLE_FOLDER)], root)

    def __getitem__(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def __repr__(self) -> str:
        files = map(Path, (*self["constraint"], *self["build-constraint"]))
        return repr(
            [sorted(self._values.items()), [at.read_bytes() for at in files if at.exists()]]
        )

    def uv_variables(self) -> dict[str, str]:
        """Indexes are passed so, since every user of a machine can read a command's arguments."""
        found = {name: " ".join(self[key]) for key, name in _UV_VARIABLES.items()}
        if found["UV_KEYRING_PROVIDER"] not in ("", "disabled"):
            found["UV_KEYRING_PROVIDER"] = "subprocess"
        if os.path.isdir(found["SSL_CERT_FILE"]):
            found["SSL_CERT_DIR"] = found.pop("SSL_CERT_FILE")
        found |= {
            "UV_HTTP_TIMEOUT": found["UV_HTTP_TIMEOUT"].partition(".")[0],
            "UV_INDEX": " ".join(self.indexes[:-1]),
            "UV_DEFAULT_INDEX": "".join(self.indexes[-1:]),
            "UV_FIND_LINKS": ",".join(self.links),
            # pip takes the best release of all the indexes, which is how torch's +cpu build wins.
            "UV_INDEX_STRATEGY": "unsafe-best-match",
            "UV_TLS_CA_STORE": "system,bundled",
            "UV_PRERELEASE": "allow" * self._says("pre", _YES),
            "UV_NO_BUILD_ISOLATION": "1" * self._says("no-build-isolation", _NO),
        } | dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY"], found["ALL_PROXY"])
        return {name: text for name, text in found.items() if text}

    def uv_options(self, *, for_install: bool = True) -> list[str]:
        formats = ("no-binary", "only-binary") if for_install else ()
        options = [f"--{key}={at}" for key in formats for at in self[key]]
        options += [f"--config-setting={each}" for each in self["config-settings"]]
        return options if self.indexes else [*options, "--no-index"]

    def _says(self, name: str, words: tuple[str, ...]) -> bool:
        return "".join(self[name]).lower() in words


def _files(variables: Mapping[str, str]) -> list[str]:
    """Later files override earlier ones."""
    named, home = variables.get("PIP_CONFIG_FILE", ""), Path.home()
    shared = [*variables.get("XDG_CONFIG_DIRS", "/etc/xdg").split(os.pathsep)]
    own = [variables.get("XDG_CONFIG_HOME") or home / ".config"]
    if sys.platform == "darwin":
        shared, own = ["/Library/Application Support"], [*own, home / "Library/Application Support"]
    system = [*(f"{each}/pip/pip.conf" for each in shared), "/etc/pip.conf"]
    user = [f"{home}/.pip/pip.conf", *(f"{each}/pip/pip.conf" for each in own)]
    return [] if named == os.devnull else [*system, *([named] if os.path.exists(named) else user)]


def _existing(places: list[str], root: Path) -> list[str]:
    """pip passes over a folder that is not there, where uv would stop."""
    urls = (at if "://" in at else (root / os.path.expanduser(at)).as_uri() for at in places)
    return [url for url in urls if (path := local_path(url)) is None or path.exists()]
