"""Output that nobody can take must not end a measurement, or change its answer."""

from typing import IO, Any


class ForgivingStream:
    """Passes text on until a write fails. It then keeps the error, and drops the rest."""

    def __init__(self, stream: IO[str]) -> None:
        self.stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> int:
        self._try(self.stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._try(self.stream.flush)

    def _try(self, action: Any, *arguments: str) -> None:
        if self.error is None:
            try:
                action(*arguments)
            except OSError as error:
                self.error = error

    def __getattr__(self, name: str) -> Any:
        if name == "buffer":  # click would write there, past this class
            raise AttributeError(name)
        return getattr(self.stream, name)
