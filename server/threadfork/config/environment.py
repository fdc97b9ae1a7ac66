"""`[shell_environment_policy]`: which of the server's variables a command starts with."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from threadfork.config.table import Table

_CORE = "PATH SHELL TMPDIR TEMP TMP HOME LANG LC_ALL LC_CTYPE LOGNAME USER"
_DEFAULT_EXCLUDES = ("*KEY*", "*SECRET*", "*TOKEN*")


class EnvironmentPolicy(Table):
    inherit: Literal["all", "core", "none"] = "all"
    ignore_default_excludes: bool = True
    exclude: list[str] = []
    include_only: list[str] = []
    filters: dict[str, Literal["include", "exclude"]] = {}  # another spelling of those two
    set: dict[str, str] = Field({}, repr=False)

    def applied_to(self, variables: Mapping[str, str]) -> dict[str, str]:
        """In Codex's order: inherit, exclude, set, and then include only."""
        inherited = {"all": ["*"], "core": _CORE.split(), "none": []}[self.inherit]
        excluded = [*self.exclude, *self._filters("exclude")]
        excluded += () if self.ignore_default_excludes else _DEFAULT_EXCLUDES
        kept = {
            name: value
            for name, value in variables.items()
            if _matches(name, inherited) and not _matches(name, excluded)
        }
        included = self._included or ["*"]
        return {
            name: value for name, value in (kept | self.set).items() if _matches(name, included)
        }

    def asks_for(self, name: str) -> bool:
        """Whether the user has named this very variable, and so wants commands to have it."""
        return name in self.set or name in self._included

    @property
    def _included(self) -> list[str]:
        return [*self.include_only, *self._filters("include")]

    def _filters(self, kind: str) -> list[str]:
        return [pattern for pattern, chosen in self.filters.items() if chosen == kind]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """Only `*` and `?` are special, and case does not count."""
    return any(fnmatchcase(name.lower(), each.lower().replace("[", "[[]")) for each in patterns)
