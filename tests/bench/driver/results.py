"""The samples of a benchmark, by name, and the file that keeps them."""

import json
import statistics
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

from .process import Figures


@dataclass
class Results:
    pods: int
    machine: str
    dumped: bool
    """The pods were from a dump, and not generated."""
    samples: dict[str, list[float]] = field(default_factory=dict)

    def add(self, subject: str, figures: Figures) -> None:
        print(f"  {subject}:", *(f"{name}={value:.4g}" for name, value in figures.items()))
        for name, value in figures.items():
            self.samples.setdefault(f"{subject}/{name}", []).append(value)

    def __getitem__(self, name: str) -> float:
        """The median."""
        return statistics.median(self.samples[name])

    def of(self, sections: Container[str]) -> Self:
        """The samples of those sections alone."""
        kept = {name: it for name, it in self.samples.items() if name.split("/")[0] in sections}
        return replace(self, samples=kept)

    def sections(self) -> set[str]:
        return {name.split("/")[0] for name in self.samples}

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))
