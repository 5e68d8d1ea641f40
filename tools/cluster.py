"""A throwaway PostgreSQL cluster, for the demo, the benchmarks and the tests."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg2


class Session:
    """One connection, in autocommit."""

    def __init__(self, home: Path, database: str, user: str) -> None:
        self.connection = psycopg2.connect(host=str(home), dbname=database, user=user)
        self.connection.autocommit = True
        self.pid: int = self.connection.get_backend_pid()

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, values or None)
            return list(cursor.fetchall()) if cursor.description is not None else []

    def value(self, sql: str, *values: object) -> Any:
        return self.rows(sql, *values)[0][0]

    def set(self, settings: Mapping[str, object]) -> None:
        for name, value in settings.items():
            self.rows("SELECT set_config(%s, %s, false)", name, str(value))

    def plan_nodes(self, query: str, options: str = "ANALYZE, TIMING OFF") -> list[dict[str, Any]]:
        nodes = [self.value(f"EXPLAIN ({options}, FORMAT JSON) {query}")[0]["Plan"]]
        for node in nodes:
            nodes.extend(node.get("Plans", []))
        return nodes

    def close(self) -> None:
        self.connection.close()


class Cluster:
    """Listens only on a socket in its own folder. As root, it runs as nobody."""

    def __init__(self, home: Path, environment: Mapping[str, str]) -> None:
        self.home = home
        self.data = home / "data"
        self.log = home / "log"
        self.environment = {**os.environ, "HOME": str(home), **environment}
        pg_config = os.environ.get("PG_CONFIG", "pg_config")
        self.bindir = Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip())

    def run(self, program: str, *arguments: str) -> None:
        as_owner = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        command = [str(self.bindir / program), "-D", str(self.data), *arguments]
        done = subprocess.run(
            as_owner + command if os.geteuid() == 0 else command,
            cwd=self.home,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            log = self.log.read_text() if self.log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}{log}")

    def configure(self, settings: Mapping[str, object]) -> None:
        with (self.data / "postgresql.conf").open("a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("\\", "\\\\").replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")

    def start(self, *options: str) -> None:
        self.run("pg_ctl", "-w", "-l", str(self.log), *options, "start")

    def stop(self, mode: str = "fast") -> None:
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "-w", "-m", mode, "stop")

    def connect(self, database: str = "postgres", user: str = "postgres") -> Session:
        return Session(self.home, database, user)


@contextmanager
def throwaway_folder() -> Iterator[str]:
    """A temporary folder that goes, with any server in it, even if this process is killed.

    A signal handler would not do: Python runs none while psycopg2 waits for a query.
    """
    folder = tempfile.mkdtemp(prefix="gpugist.")
    guard = Path(__file__).resolve().with_name("folder-guard")
    with subprocess.Popen([guard, folder], stdin=subprocess.PIPE, start_new_session=True):
        yield folder


@contextmanager
def throwaway_cluster(
    settings: Mapping[str, object],
    environment: Mapping[str, str] | None = None,
    primary: Cluster | None = None,
) -> Iterator[Cluster]:
    """Given a primary, it is a hot standby of that, and starts from its settings."""
    with throwaway_folder() as folder:
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
        cluster = Cluster(Path(folder), environment or {})
        if primary is None:
            cluster.run(
                "initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "-N"
            )
        else:
            cluster.run(
                "pg_basebackup", "-h", str(primary.home), "-U", "postgres", "-R", "-N", "-cfast"
            )
        cluster.configure({"listen_addresses": "", "unix_socket_directories": folder, **settings})
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop("immediate")
