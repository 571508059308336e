"""PostgreSQL and Redis servers of our own, from Debian's packages, on loopback and in temporary folders."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


@contextlib.contextmanager
def postgres():
    """Yield the URL of an empty database."""
    programs = _programs()
    # PostgreSQL refuses to run as root.
    account = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
    password = secrets.token_hex(16)
    with tempfile.TemporaryDirectory(prefix="dataflow-postgres-") as folder:

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, env={"LC_ALL": "C"}, stdout=subprocess.DEVNULL, check=True, **account)

        Path(folder, "password").write_text(password)
        if account:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "postgres")
        run("initdb", "--username=airflow", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")

        port = _free_port()
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            yield f"postgresql+psycopg2://airflow:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextlib.contextmanager
def redis():
    """Yield the URL of an empty database."""
    program = shutil.which("redis-server") or _missing("a Redis server")
    port, password = _free_port(), secrets.token_hex(16)
    settings = f'bind 127.0.0.1\nport {port}\nrequirepass {password}\nsave ""\n'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen([program, "-"], cwd=folder, **pipes) as server:
        try:
            server.stdin.write(settings)
            server.stdin.close()
            assert any("Ready to accept connections" in line for line in server.stdout), "Redis did not start."
            yield f"redis://:{password}@127.0.0.1:{port}/0"
        finally:
            server.kill()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _programs():
    installed = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return max(installed or _missing("a PostgreSQL server"), key=lambda programs: float(programs.parent.name))


def _missing(server):
    raise SystemExit(f"This needs {server}. On Debian or Ubuntu: sudo apt-get install postgresql redis-server")
