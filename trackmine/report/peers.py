"""Which user of this machine is at the other end of a connection on loopback."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

Address = tuple[str, int]

_ROOT = 0  # who can read the run anyway, and as whom some port forwarders run
_LISTENING = ("0.0.0.0", 0)  # the other end of a socket that listens


def is_stranger(client: Address, server: Address) -> bool:
    """Whether the client is another user. Only Linux tells, so elsewhere nobody is."""
    if sys.platform != "linux" or _owner(server, _LISTENING) is None:
        return False
    return _owner(client, server) not in (os.geteuid(), _ROOT)


def _owner(local: Address, remote: Address) -> int | None:
    """From the kernel's table of sockets. An IPv6 socket may hold an IPv4 address too."""
    mapped = _hex(bytes(10) + b"\xff\xff")
    for table, prefix in (("tcp", ""), ("tcp6", mapped)):
        ends = " ".join(f"{prefix}{_hex(socket.inet_aton(host))}:{port:04X}" for host, port in (local, remote))
        with suppress(OSError), Path("/proc/net", table).open() as lines:
            for line in lines:
                if f" {ends} " in line:
                    user, _, inode = line.split()[7:10]
                    if int(inode):  # a socket that has been closed has none, and is listed as root's
                        return int(user)
    return None


def _hex(address: bytes) -> str:
    return "".join(f"{word:08X}" for word in memoryview(address).cast("I"))
