"""Progress bars. They render on stderr, and only in a terminal, so that output can be piped."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import Progress

from service.errors import SetupError


def track_progress[T](items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yield `items` while showing a progress bar. Pass `total` if they have no length."""
    with _create_progress() as progress:
        yield from progress.track(items, total, description=title)


def track_training(steps: Iterator[tuple[float, float]]) -> None:
    """Exhaust a training loop while showing a progress bar.

    Args:
        steps: Yields the completed fraction and the loss after each optimizer step.

    Raises:
        SetupError: The loop raised ValueError.
    """
    try:
        with _create_progress() as progress:
            task_id = progress.add_task("Training", total=1)
            for fraction, loss in steps:
                description = f"Training, loss {loss:.3f}"
                progress.update(task_id, completed=fraction, description=description)
    except ValueError as error:
        raise SetupError(f"Training failed: {error}.") from error


def _create_progress() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)
