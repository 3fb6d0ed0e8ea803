"""Runs a command, and writes its seconds and peak bytes of memory to a file: meter.py FILE COMMAND...

A process's peak starts at its parent's size, so the parent has to be as small as this one.
"""

import os
import sys
import time

began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
seconds = time.perf_counter() - began
with open(sys.argv[1], "w") as figures:
    print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), file=figures)
sys.exit(os.waitstatus_to_exitcode(status))
