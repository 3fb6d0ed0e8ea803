"""The `dipnet` command."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command, and returns its exit status."""
    # Python's handler would only set a flag, which nothing reads until the command is over.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["dipnet", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
