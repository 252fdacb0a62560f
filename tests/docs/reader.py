"""Types the manual's commands."""

import os
import shlex
import socket
import subprocess
import sys


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def run(line, servers):
    program, *args = shlex.split(line, comments=True)
    command = [sys.executable, *{"severa": ["-m", "severa"], "python": []}[program], *args]
    env = {**os.environ, "NO_PROXY": "127.0.0.1"}
    if command[-1] == "&":
        server = servers.enter_context(subprocess.Popen(command[:-1], stdout=subprocess.PIPE, text=True))
        servers.callback(server.terminate)
        address = server.stdout.readline()
        assert "http://127.0.0.1" in address
        return address
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == ("# exits with 1" in line), done.stdout + done.stderr
    return done.stderr + done.stdout
