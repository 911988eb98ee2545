"""One way to change the script: settings for each loader."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from loaderdoctor.errors import OwnFault
from loaderdoctor.record.result import Loader
from loaderdoctor.record.settings import Settings, changes_from, combine, describe, in_force


@dataclass(frozen=True)
class Candidate:
    """`settings`, `in_force` and `changes` speak of the tuned loader."""

    tuned: Loader = field(compare=False, repr=False)
    loaders: Mapping[str, Settings]  # by key, in full. A loader that is left out stays as it is.

    @classmethod
    def as_it_is(cls, tuned: Loader) -> "Candidate":
        return cls(tuned, {tuned.key: tuned.settings})

    @property
    def settings(self) -> Settings:
        return self.loaders[self.tuned.key]

    @property
    def in_force(self) -> Settings:
        """As a row of the table has them: without those that the executor ignores."""
        return in_force(self.settings)

    @property
    def changes(self) -> Settings:
        return self.changes_of(self.tuned)

    @property
    def overrides(self) -> Settings:
        """For the probe, which can change only the tuned loader of a script that is not edited."""
        if len(self.loaders) > 1:
            raise OwnFault("A candidate for several loaders cannot be run by overrides.")
        return self.changes

    def changes_of(self, loader: Loader) -> Settings:
        return changes_from(loader.settings, self.loaders[loader.key]) if loader.key in self.loaders else {}

    def changed(self, changes: Settings, loader: Loader | None = None) -> "Candidate":
        loader = loader or self.tuned
        settings = combine(self.loaders.get(loader.key, loader.settings), changes)
        return replace(self, loaders={**self.loaders, loader.key: settings})

    def without(self, *names: str) -> "Candidate":
        """With those settings as the script has them."""
        kept = {name: value for name, value in self.settings.items() if name not in names}
        return replace(self, loaders={**self.loaders, self.tuned.key: {**self.tuned.settings, **kept}})

    def __str__(self) -> str:
        return describe(self.settings)
