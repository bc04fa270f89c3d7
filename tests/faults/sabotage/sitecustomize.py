"""Faults for any Python process that has this folder on its path. The environment says which."""

import os
import resource
import signal
import sys
from itertools import count


def die_before_a_file_appears(place, number):
    seen = count(1)

    def hook(event, arguments):
        if event == "os.rename" and place in str(arguments[1]) and next(seen) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def crash_the_decoder(names):
    import av

    really_open = av.open

    def crashing_open(source, *arguments, **named):
        if any(name in str(source) for name in names):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(signal.SIGSEGV)
        return really_open(source, *arguments, **named)

    av.open = crashing_open


if moment := os.environ.get("DIE_AT"):
    place, number = moment.split()
    die_before_a_file_appears(place, int(number))
if os.environ.get("CRASH_DECODER"):
    crash_the_decoder(["crashes_at_once"] + ["crashes_later"] * ("trackmine.mining.worker" in sys.orig_argv))
