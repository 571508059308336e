"""Read a Variable whose absence would make its owner start afresh."""

from airflow.providers.common.compat.sdk import Variable


def read_or_rule_out(key: str) -> str | None:
    """The Variable's value, or None if there really is none. It raises while Airflow does not answer."""
    if stored := Variable.get(key, None):
        return str(stored)
    # Airflow also answers "not found" while it is down, so first see it find a Variable that exists.
    Variable.set(probe := f"{key}_probe", "1", description="Shows that Airflow answers. It can be deleted.")
    try:
        Variable.get(probe)
        stored = Variable.get(key, None)
    finally:
        Variable.delete(probe)
    return str(stored) if stored else None
