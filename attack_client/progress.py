"""The terminal progress bar."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def create_progress_bar() -> Progress:
    """Return a transient progress bar on stderr, disabled if stderr is not a terminal."""
    columns, console = (*Progress.get_default_columns(), MofNCompleteColumn()), Console(stderr=True)
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
