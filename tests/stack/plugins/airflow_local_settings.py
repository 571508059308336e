"""Keep the scheduler of Airflow 3.1 alive when a test clears a task that the scheduler is about to update.

A clear gives the task's row a new id. SQLite has no row locks to order the two, so the update finds no row, and the
scheduler exits on a StaleDataError.
"""

from importlib.metadata import version

from sqlalchemy.dialects.sqlite.base import SQLiteDialect

if version("apache-airflow").startswith("3.1."):
    SQLiteDialect.supports_sane_rowcount = False
