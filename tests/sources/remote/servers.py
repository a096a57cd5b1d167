"""Real database servers on loopback, each with its own temporary data."""

import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

PASSWORD = "hunter2-Xq"


@dataclass
class Database:
    url: str
    run: Callable[[str], object]  # Runs statements as the database's owner.


def program(name):
    """Debian keeps the servers' programs off the path."""
    folders = [os.environ["PATH"], "/usr/sbin", *Path("/usr/lib/postgresql").glob("*/bin")]
    return shutil.which(name, path=os.pathsep.join(map(str, folders)))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _home():
    """A folder, and how to run a server in it. Neither server will run as root."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        yield Path(folder), options


@contextmanager
def _serving(command, options, is_up, stop):
    with subprocess.Popen(command, **options) as server:
        try:
            deadline = time.monotonic() + 60
            while not is_up():
                assert server.poll() is None and time.monotonic() < deadline, command
                time.sleep(0.1)
            yield
        finally:
            server.send_signal(stop)


def _client(command):
    def run(statements):
        done = subprocess.run(command, input=statements, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def _answers(command):
    return lambda: subprocess.run(command, input=b"select 1", capture_output=True).returncode == 0


@contextmanager
def postgresql():
    """Its sessions are in a zone far from UTC, as a server's may be."""
    port = free_port()
    url = f"postgresql://desk:{PASSWORD}@127.0.0.1:{port}/postgres"
    with _home() as (home, options):
        (home / "password").write_text(PASSWORD)
        (home / "password").chmod(0o644)
        set_up = ["-U", "desk", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8"]
        subprocess.run([program("initdb"), "data", "--no-sync", *set_up], check=True, **options)
        server = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-F"]
        server += ["-k", "", "-c", "TimeZone=Pacific/Honolulu"]
        client = [program("psql"), url, "-qAtX", "-v", "ON_ERROR_STOP=1"]
        with _serving(server, options, _answers(client), signal.SIGQUIT):
            yield Database(url, _client(client))


@contextmanager
def mariadb():
    port = free_port()
    with _home() as (home, options):
        data = ["--no-defaults", f"--datadir={home}/data", "--innodb-log-file-size=4M"]
        subprocess.run(
            [program("mariadb-install-db"), *data, "--skip-test-db"], check=True, **options
        )
        (home / "init.sql").write_text(
            "create database grid;\n"
            f"grant all on *.* to desk@'127.0.0.1' identified by '{PASSWORD}';\n"
        )
        (home / "init.sql").chmod(0o644)
        server = [program("mariadbd"), *data, "--bind-address=127.0.0.1", f"--port={port}"]
        server += [f"--socket={home}/socket", f"--init-file={home}/init.sql", "--skip-name-resolve"]
        client = [program("mariadb"), "--no-defaults", "-h127.0.0.1", f"-P{port}", "-udesk", "-N"]
        client += [f"-p{PASSWORD}", "grid"]
        with _serving(server, options, _answers(client), signal.SIGKILL):
            yield Database(f"mysql://desk:{PASSWORD}@127.0.0.1:{port}/grid", _client(client))


@contextmanager
def cutting_after(size, url):
    """The URL of a relay to that server, which hangs up once it has passed on `size` bytes of reply."""
    port = urlsplit(url).port

    def relay():
        client, _ = listener.accept()
        with client, socket.create_connection(("127.0.0.1", port)) as server:
            left = size
            while left > 0:
                for ready in select.select([client, server], [], [])[0]:
                    data = ready.recv(4096)
                    if not data:
                        return
                    (server if ready is client else client).sendall(data)
                    left -= len(data) if ready is server else 0

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/")
