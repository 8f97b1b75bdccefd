"""How long the list of sessions takes at 100,000 of them, on SQLite and on PostgreSQL.

scripts/bench sessions

One real session is copied in SQL, with its first message and its last stop. The copies are made in the first
schema, so the server's start is that of an upgrade.
"""

import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from rig import Model, Product
from rig.cluster import Postgres, sql

SESSIONS = 100_000
REPEATS = 7
MESSAGE = "Look at ticket NUMBER, and find out why the export of invoices is slow. " * 3

QUERIES: dict[str, dict[str, str]] = {
    "The first page": {},
    "A word that all have": {"search": "invoices"},
    "A word that only the oldest has": {"search": "NUMBER"},
    "Three words that none has together": {"search": "export slow quince"},
    "A reason to be idle that none has": {"idle_reasons": "retries_exhausted"},
}


def copies(new_id: str, last: int = 1, total: int = SESSIONS) -> str:
    """Copies the session with the `last` key."""
    return f"""
        DROP TABLE headlines;
        WITH RECURSIVE numbers(n) AS (SELECT {last + 1} UNION ALL SELECT n + 1 FROM numbers WHERE n < {total})
        INSERT INTO sessions
        SELECT n, {new_id}, workspace, created_at + n, updated_at + n, archived_at, agent, agent_version,
               in_environment, shelf, unfinished, has_queue, revision, length, bytes, 0, NULL, budget, summary
        FROM sessions, numbers WHERE key = {last};
        INSERT INTO definitions
        SELECT sessions.key, body FROM sessions, definitions WHERE sessions.key > {last} AND definitions.key = {last};
        INSERT INTO entries
        SELECT slot + ((key - {last}) << 32), entries.id, thread, processed_at, type, public, listed,
               replace(body, 'NUMBER', CAST(key AS TEXT))
        FROM sessions, (SELECT * FROM entries WHERE type IN ('user.message', 'session.status_idle')) AS entries
        WHERE key > {last} AND slot >> 32 = {last};
    """


def measure(name: str, product: Product, fill: Callable[[], object]) -> None:
    product.session().turn(MESSAGE)
    product.kill()
    fill()
    product.start(seconds=600)
    print(f"{name}\n  The upgrade: {time.perf_counter() - product.started:.1f} s")
    for query, params in QUERIES.items():
        times = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            product.http.get("/v1/sessions", params={"limit": "50", **params}).raise_for_status()
            times.append(time.perf_counter() - start)
        print(f"  {query}: {statistics.median(times) * 1000:.0f} ms")


def on_sqlite(model: Model, root: Path) -> None:
    def fill() -> None:
        with closing(sqlite3.connect(product.data / "reinsman.db")) as database:
            database.executescript(copies("randomblob(16)") + "PRAGMA user_version = 1")

    with closing(Product(model, root)) as product:
        measure("SQLite", product, fill)


def on_postgres(model: Model, root: Path) -> None:
    with closing(Postgres()) as postgres:
        url = postgres.new_database()
        script = copies("uuid_send(gen_random_uuid())") + "DELETE FROM migrations WHERE version > 1; ANALYZE"
        with closing(Product(model, root, "--database-url", url, "--blob-url", f"file://{root}/blobs")) as product:
            measure("PostgreSQL", product, lambda: sql(url, script))


def main() -> None:
    for engine in (on_sqlite, on_postgres):
        with tempfile.TemporaryDirectory() as root, closing(Model()) as model:
            engine(model, Path(root))


if __name__ == "__main__":
    main()
