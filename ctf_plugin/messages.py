"""What we say to the user. It all goes to stderr: stdout belongs to the program or to a result."""

import contextlib
import sys


class UserError(Exception):
    """A fault that the user can mend. Its text is one line that names the cause."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    # One write, so that the lines of many ranks do not mix. A closed stderr must not change our status.
    with contextlib.suppress(AttributeError, OSError):
        sys.stderr.write(f"ctf-plugin: {message}\n")
        sys.stderr.flush()
