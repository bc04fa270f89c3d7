"""Real servers, each on loopback alone."""

import ipaddress
import os
import socket
import subprocess
import time
from contextlib import suppress

import psutil

from tests.faults.mining import PATIENCE, kill_tree


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Service:
    """It has a working folder and a temporary folder of its own."""

    def __init__(self, folder, command, port=None, env=None):
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._command, self._port = folder, [str(word) for word in command], port
        self._env = os.environ | {"TMPDIR": str(folder)} | (env or {})

    def start(self):
        with (self._folder / "log").open("ab") as log:
            self.process = psutil.Popen(
                self._command, stdout=log, stderr=subprocess.STDOUT, cwd=self._folder, env=self._env
            )

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.3)

    def log(self):
        return (self._folder / "log").read_text(errors="replace")

    def stop(self):
        kill_tree(self.process)

    def __enter__(self):
        self.start()
        try:
            self.wait_until(lambda: not self._port or self._port in {address.port for address in self._listening()})
            self._require_loopback()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *error):
        try:
            self._require_loopback()
        finally:
            self.stop()

    def _listening(self):
        found = []
        with suppress(psutil.Error):
            for process in [self.process, *self.process.children(recursive=True)]:
                found += [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
        return found

    def _require_loopback(self):
        for address in self._listening():
            assert ipaddress.ip_address(address.ip.removeprefix("::ffff:")).is_loopback, (self._command, address)
