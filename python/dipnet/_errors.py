"""What dipnet raises."""


class Error(Exception):
    """The base of dipnet's errors.

    Attributes:
        message: The cause in words.
        kind: A report's `error`, such as "status" or "timeout"; or "usage" or "halted".
        url: The URL as asked for, less any password, if a request failed.
        status: The HTTP status, if a reply came.
    """

    def __init__(self, message: str, kind: str = "usage", url: str | None = None, status: int | None = None) -> None:
        # Pickling rebuilds an exception from these arguments.
        super().__init__(message, kind, url, status)
        self.message = message
        self.kind = kind
        self.url = url
        self.status = status

    def __str__(self) -> str:
        return f"{self.url}: {self.message}" if self.url else self.message


class StatusError(Error):
    """The server answered with an error status, after any retries."""


class Timeout(Error):
    """The server fell silent for `timeout`, or an attempt passed `deadline`."""


class ConnectError(Error):
    """The host's name, the connection or TLS failed."""


class ContentError(Error, ValueError):
    """The body was cut, damaged or too large, or does not hold what was asked of it, such as JSON."""


class UsageError(Error, ValueError):
    """A setting, URL, selector, job or list is wrong, or the client is closed."""


class HaltedError(Error):
    """A job could not go on: a full disk, damaged state, or the same job running elsewhere."""


class JobWarning(UserWarning):
    """Something in a job looks wrong, such as a field that was empty in every row."""


_CLASSES: dict[str, type[Error]] = {
    "status": StatusError,
    "timeout": Timeout,
    "halted": HaltedError,
    **dict.fromkeys(["dns", "connect", "tls"], ConnectError),
    **dict.fromkeys(["truncated", "too_large", "decode", "content", "extract"], ContentError),
    **dict.fromkeys(["usage", "url"], UsageError),
}


def of_kind(message: str, kind: str, url: str | None, status: int | None) -> Error:
    return _CLASSES.get(kind, Error)(message, kind, url, status)
