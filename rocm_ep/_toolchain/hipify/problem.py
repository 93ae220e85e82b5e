"""What hipify has to say about a line."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """An error is something that was not translated. A warning is something that may change its meaning."""

    line: int
    message: str
    severity: Literal["error", "warning"] = "error"

    def describe(self, file: str) -> str:
        return f"{file}:{self.line}: {self.severity}: {self.message}"
