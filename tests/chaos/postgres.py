"""A PostgreSQL server of our own, from Debian's package, on loopback and in a temporary folder."""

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
    with tempfile.TemporaryDirectory(prefix="dataflow-postgres-") as folder, socket.socket() as probe:

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, env={"LC_ALL": "C"}, stdout=subprocess.DEVNULL, check=True, **account)

        Path(folder, "password").write_text(password)
        if account:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, "postgres")
        run("initdb", "--username=airflow", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync")

        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        run("pg_ctl", "start", "--log=log", f"--options={options}")
        try:
            yield f"postgresql+psycopg2://airflow:{password}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def _programs():
    installed = [path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not installed:
        raise SystemExit(
            "`make chaos` needs a PostgreSQL server under /usr/lib/postgresql. "
            "On Debian or Ubuntu, install it with: sudo apt-get install postgresql"
        )
    return max(installed, key=lambda programs: float(programs.parent.name))
