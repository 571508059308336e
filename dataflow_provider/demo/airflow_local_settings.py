"""Have SQLite behave as the databases that Airflow runs on in production do.

`AirflowStack` copies this file into its Airflow's home, where every component loads it by its name.
"""

from importlib.metadata import version

from sqlalchemy import Table, event
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

# Airflow would copy every other name into its own settings.
__all__: list[str] = []

# A clear gives the task's row a new id. SQLite has no row locks to order that with the scheduler's update, so the
# update finds no row, and the scheduler of Airflow 3.1 exits on a StaleDataError.
if version("apache-airflow").startswith("3.1."):
    SQLiteDialect.supports_sane_rowcount = False


@event.listens_for(Table, "before_create")
def never_reuse_a_trigger_id(table: Table, *_: object, **__: object) -> None:
    """A triggerer that meets a deleted trigger's id again neither stops that trigger nor starts the new one."""
    if table.name == "trigger":
        table.dialect_options["sqlite"]["autoincrement"] = True
