"""Derives the light distribution from the full one, so that nothing is listed twice."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

LIGHT = Path(__file__).resolve().parent


class LightMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        full = tomllib.loads((LIGHT.parent / "pyproject.toml").read_text())["project"]
        metadata.update({key: full[key] for key in ("version", "license", "requires-python")})
        metadata["dependencies"] = [
            each
            for each in full["dependencies"]
            if Requirement(each).name not in self.config["lab-dependencies"]
        ]
        extras = full["optional-dependencies"]
        metadata["optional-dependencies"] = {name: extras[name] for name in self.config["extras"]}


class LightFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (LIGHT / "PKG-INFO").exists():
            return  # An unpacked sdist holds the files already.
        left_out, files = self.config["lab-modules"], build_data["force_include"]
        for path in (LIGHT.parent / "perfkit").iterdir():
            if path.stem not in (*left_out, "__pycache__"):
                files[str(path)] = f"perfkit/{path.name}"
        for name in left_out:
            files[str(LIGHT / "stubs" / f"{name}.py")] = f"perfkit/{name}.py"
