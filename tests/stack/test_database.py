"""The stack's SQLite behaves as a production database does."""

import sqlite3
from contextlib import closing

import pytest

pytestmark = pytest.mark.stack


def test_a_deleted_triggers_id_is_not_used_again(stack):
    add = "INSERT INTO trigger (classpath, kwargs, created_date) VALUES ('none', '{}', CURRENT_TIMESTAMP)"
    # Nothing is committed, so the triggerer never sees these rows.
    with closing(sqlite3.connect(stack.home / "airflow.db", timeout=60)) as database:
        first = database.execute(add).lastrowid
        database.execute("DELETE FROM trigger WHERE id = ?", [first])
        assert database.execute(add).lastrowid > first
