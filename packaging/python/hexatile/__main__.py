"""The command `hexatile`, which is a native program."""

import os
import signal
import sys

from hexatile import PREFIX


def main() -> None:
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(PREFIX / "bin/hexatile", ["hexatile", *sys.argv[1:]])


if __name__ == "__main__":
    main()
