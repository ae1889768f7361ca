"""Runs database transactions, four at a time, and retries each as a whole when two collide."""

import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import letup


def collided(error):
    """With PostgreSQL this would be a serialization failure or a deadlock."""
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


database = letup.Guard(
    on=collided, name="ledger", concurrency=4, initial="2ms", cap="100ms", retries=None, deadline=60
)


def transfer(path, source, target, amount):
    # The read is inside the attempt, since a balance from before a collision is out of date.
    for attempt in database.attempts():
        with attempt, closing(sqlite3.connect(path, timeout=0)) as db, db:
            db.execute("BEGIN")
            balances = dict(db.execute("SELECT name, balance FROM accounts"))
            if balances[source] < amount:
                raise ValueError(f"{source} has too little")  # no retry would fix this
            update = "UPDATE accounts SET balance = ? WHERE name = ?"
            db.execute(update, (balances[source] - amount, source))
            db.execute(update, (balances[target] + amount, target))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.db")
        with closing(sqlite3.connect(path)) as db:
            db.executescript("""
                PRAGMA journal_mode = WAL;
                CREATE TABLE accounts (name TEXT, balance INTEGER);
                INSERT INTO accounts VALUES ('current', 100), ('savings', 0);
            """)
            with ThreadPoolExecutor(20) as threads:
                list(threads.map(lambda _: transfer(path, "current", "savings", 1), range(60)))
            print(dict(db.execute("SELECT name, balance FROM accounts")))
    print(f"{database.stats().calls} transactions, with {database.stats().retries} retries")
