"""The contestants that run in PostgreSQL: its own scans, and gpugist warm, cold and swept."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cluster import Cluster
from suite.measure import Answer, Figures, measure, spread, stopwatch
from suite.workloads import PLACES, Form, Workload

BATCH_SIZES = (16, 256, 4096, 65536, 1048576)
RESIDENT_SHARES = (0.1, 0.25, 0.5, 1.25)
WHOLE = {"gpugist.cache_size": "1GB", "gpugist.device_memory": "1GB"}
PHASES = {"slice": "search", "load pages": "check pages", "fetch rows": "fetch and test rows"}
INDEXES = (
    "SELECT indexrelid::regclass FROM pg_index WHERE indrelid IN ('a'::regclass, 'b'::regclass)"
)


class Postgres:
    def __init__(self, cluster: Cluster, rounds: int, enough: float) -> None:
        self.cluster = cluster
        self.rounds = rounds
        self.enough = enough
        self.session = cluster.connect()
        self.query = ""
        self.expected: Answer | None = None  # the first answer, which all others must give

    def load(self, workload: Workload, distribution: str, folder: Path | None) -> None:
        """Leaves the plain columns in the folder, if there is one, for the peers."""
        self.expected = None
        self.session.rows("DROP TABLE IF EXISTS a, b; SELECT setseed(0.5)")
        for table, count in (("a", workload.probes), ("b", workload.entries)):
            source = getattr(workload, table).format(
                n=count,
                places=PLACES[distribution].format(n=count),
                skew=4 if distribution == "skewed" else 1,
            )
            self.session.rows(f"""
                CREATE TABLE plain AS {source};
                CREATE TABLE {table} AS SELECT id, {getattr(workload.postgres, table)} FROM plain;
                ALTER TABLE {table} SET (parallel_workers = 64)""")
            if folder:
                with (folder / f"{table}.csv").open("wb") as file:
                    copy = "COPY plain TO STDOUT CSV HEADER"
                    self.session.connection.cursor().copy_expert(copy, file)
            self.session.rows("DROP TABLE plain")
        self.session.rows("VACUUM ANALYZE a, b")

    def choose(self, form: Form) -> float:
        """Takes the form's query and swaps the indexes for its.  Returns their build time."""
        for (index,) in self.session.rows(INDEXES):
            self.session.rows(f"DROP INDEX {index}")
        self.query = form.query
        return stopwatch(lambda: self.session.rows(form.index))[0] if form.index else 0

    def run(self) -> list[tuple[Any, ...]]:
        return self.session.rows(self.query)

    def timed(self, settings: Mapping[str, object], rounds: int) -> Figures:
        self.session.rows("RESET ALL")
        self.session.set(settings)
        figures, answer = measure(self.run, self.expected, rounds, self.enough)
        self.expected = self.expected or answer
        return figures

    def stock(self) -> Figures:
        return self.timed({"gpugist.mode": "off"}, self.rounds)

    def warm(self, device: str, settings: Mapping[str, object] | None = None) -> Figures:
        return self.timed({"gpugist.device": device, **(settings or {})}, self.rounds)

    def restart(self, device: str, settings: Mapping[str, object]) -> None:
        """Afterwards shared buffers are warm and the device is up, but there is no image."""
        self.session.close()
        self.cluster.stop()
        self.cluster.configure({**WHOLE, **settings})
        self.cluster.start()
        self.session = self.cluster.connect()
        self.session.set({"gpugist.device": device, "gpugist.mode": "force"})
        self.session.rows(f"""
            SELECT pg_prewarm(r) FROM ({INDEXES} UNION VALUES ('a'::regclass), ('b')) s (r);
            SELECT ST_Point(0, 0) FROM tiny t JOIN tiny u ON t.p ~= u.p; RESET gpugist.mode""")

    def cold(self, device: str, rounds: int) -> Figures:
        times = []
        for _ in range(rounds):
            self.restart(device, {})
            figures = self.timed({"gpugist.device": device}, 0)
            if figures["status"] != "ok":
                return figures
            times.append(figures["seconds"])
        return {"status": "ok", **spread(times)}

    def profile(self) -> Figures:
        """Of one traced run: seconds by phase, and the bytes that it had to read."""
        self.session.set({"gpugist.trace": "on"})
        whole, _ = stopwatch(self.run)
        self.session.set({"gpugist.trace": "off"})
        trace = json.loads(self.session.value("SELECT gpugist.trace()::text") or "{}")
        seconds: dict[str, float] = dict.fromkeys(PHASES.values(), 0)
        link: Counter[str] = Counter()
        for event in trace.get("traceEvents", []):
            if event["name"] in PHASES:
                seconds[PHASES[event["name"]]] += event["dur"] / 1e6
            elif event["name"] in ("upload", "page in", "download"):
                link.update(bytes=event["args"].get("bytes", 0), microseconds=event["dur"])
        stored = self.session.value("""
            SELECT pg_table_size('a') + pg_table_size('b') + cache_bytes FROM gpugist.stats""")
        return {"traced": whole, "phases": seconds, "link": link, "stored_bytes": int(stored)}

    def sweeps(self, device: str) -> Iterator[tuple[str, float, Figures]]:
        """Call it after a cold run, when the cache holds just the images that the query needs."""
        kilobytes = self.session.value("SELECT cache_bytes / 1024 FROM gpugist.stats")
        memory = "gpugist.cache_size" if device == "cpu" else "gpugist.device_memory"
        for size in BATCH_SIZES:
            yield "batch size", size, self.warm(device, {"gpugist.batch_size": size})
        for room in sorted({max(int(share * kilobytes), 1024) for share in RESIDENT_SHARES}):
            self.restart(device, {memory: f"{room}kB"})
            yield "resident share", room / max(kilobytes, 1), self.warm(device)
        self.restart(device, {})
