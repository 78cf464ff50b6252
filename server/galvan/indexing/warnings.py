"""Keeps the first warnings of a run, and counts the rest."""

from galvan.search.stores.jobs import MAX_WARNINGS, shortened_warning


class WarningList:
    def __init__(self) -> None:
        self.lines: list[str] = []
        """Past the limit, the last line says how many were left out."""
        self._count = 0

    def add(self, warning: object) -> None:
        self._count += 1
        if self._count <= MAX_WARNINGS:
            self.lines.append(shortened_warning(str(warning)))
        else:
            self.lines[-1] = f"{self._count - MAX_WARNINGS + 1:,} more warnings are left out."
