"""Real servers, each on loopback alone."""

import ipaddress
import os
import socket
import subprocess
import time
from contextlib import suppress

import psutil

from tests.cluster.machines import HOME, bake_weights, on_a_machine
from tests.faults.mining import PATIENCE, kill_tree, sabotage


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


class Service:
    """It has a machine of its own, whose disk is the folder `home`."""

    def __init__(self, home, command, port=None, env=None):
        home.mkdir(parents=True, exist_ok=True)
        self.home, self._command, self._port = home, on_a_machine(home, command), port
        self._env = os.environ | (env or {})

    def start(self):
        with (self.home / "log").open("ab") as log:
            self.process = psutil.Popen(self._command, stdout=log, stderr=subprocess.STDOUT, env=self._env)

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.3)

    def log(self):
        return (self.home / "log").read_text(errors="replace")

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


class WorkerMachine(Service):
    """It has the default models, and a decoder that crashes on the files that are named for it."""

    def __init__(self, home, command, port=None, env=None):
        super().__init__(home, command, port, sabotage(CRASH_DECODER="1", NOTE_LOADS=f"{HOME}/loads") | (env or {}))
        (home / "loads").touch()
        bake_weights(home)

    def loads(self):
        """A network's name for each time that it was read from the disk."""
        return (self.home / "loads").read_text().split()
