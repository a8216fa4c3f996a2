"""The `weir` command of a wheel, and `python -m weir`: the process becomes the C program."""

import os
import signal
import sys

from ._command import MissingError, program


def main() -> None:
    # Python ignores these two, and weir and the program that it records would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execv(program(), ["weir", *sys.argv[1:]])
    except (MissingError, OSError) as error:
        print(f"weir: {error}", file=sys.stderr)
        sys.exit(MissingError.status)


if __name__ == "__main__":
    main()
