"""From an Airflow connection to the client's settings."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from airflow.providers.common.compat.connection import get_async_connection
from airflow.providers.common.compat.sdk import AirflowNotFoundException, BaseHook, conf
from asgiref.sync import sync_to_async

from dataflow_provider.api.settings import Settings, read_settings
from dataflow_provider.core import values
from dataflow_provider.core.errors import ConnectionSetupError, InvalidInputError
from dataflow_provider.provider_info import CONN_TYPE
from dataflow_provider.runtime.google_connections import GOOGLE_CONN_TYPE, google_settings

# The second has the same fields for credentials, and the Google provider's operators take it too.
_GOOGLE_TYPES = (GOOGLE_CONN_TYPE, "gcpbigquery")
_UNUSED_FIELDS = {
    "password": "keyfile_dict",
    "login": "keyfile_dict or impersonation_chain",
    "host": "endpoint",
    "port": "endpoint",
    "schema": "project_id",
}


def load_settings(conn_id: str, impersonation_chain: tuple[str, ...] = ()) -> Settings:
    """Read a connection. A task's `impersonation_chain` takes the place of the connection's."""
    with _explaining_if_missing(conn_id):
        connection = BaseHook.get_connection(conn_id)
    return _settings_of(connection, impersonation_chain)


async def load_settings_async(conn_id: str, impersonation_chain: tuple[str, ...]) -> Settings:
    """As `load_settings`, for the triggerer."""
    with _explaining_if_missing(conn_id, is_in_triggerer=True):
        # Shielded, so that one task's cancel does not cut a conversation with Airflow's supervisor in two.
        connection = await asyncio.shield(get_async_connection(conn_id))
    # Reading the extra masks its secrets, which is a blocking call to Airflow's supervisor.
    # Unshielded, asgiref would drop a cancel's message, without which Airflow does not call `on_kill`.
    return await asyncio.shield(sync_to_async(_settings_of)(connection, impersonation_chain))


@contextmanager
def _explaining_if_missing(conn_id: str, *, is_in_triggerer: bool = False) -> Iterator[None]:
    try:
        yield
    except AirflowNotFoundException:
        # Airflow says the same of one that it cannot read.
        if (variable := f"AIRFLOW_CONN_{conn_id.upper()}") in os.environ:
            raise ConnectionSetupError(
                f"{variable} is set, but Airflow cannot read it. Correct its JSON, that of its extra, or its URI."
            ) from None
        if is_in_triggerer and conf.getboolean("core", "multi_team", fallback=False):
            raise ConnectionSetupError(
                f"The triggerer cannot see the connection {conn_id!r}. Airflow does not give a team's connections "
                "to triggers. Make the connection global, or set deferrable=False."
            ) from None
        raise ConnectionSetupError(
            f"Airflow has no connection {conn_id!r}. Add one of type {CONN_TYPE}, with a project and a region, "
            "or name another in dataflow_conn_id (gcp_conn_id on a drop-in task). If it does exist, Airflow could not "
            "read it: check the Fernet key, the database and the secrets backend."
        ) from None


def _settings_of(connection: Any, chain: tuple[str, ...]) -> Settings:
    try:
        if connection.conn_type not in (CONN_TYPE, *_GOOGLE_TYPES):
            raise InvalidInputError(
                f"its type must be {CONN_TYPE} or {GOOGLE_CONN_TYPE}, not {connection.conn_type!r}."
            )
        # Airflow reads an extra that is not JSON as empty, which would drop every setting.
        values.read("extra", values.mapping, connection.extra or None)
        if connection.conn_type in _GOOGLE_TYPES:
            return google_settings(connection, chain)
        for unused, instead in _UNUSED_FIELDS.items():
            if getattr(connection, unused):
                raise InvalidInputError(f"{unused} is set, but is not used. Clear it, and use {instead}.")
        settings = read_settings(connection.extra_dejson)
        return replace(settings, impersonation_chain=chain or settings.impersonation_chain)
    except InvalidInputError as error:
        raise ConnectionSetupError(f"Connection {connection.conn_id!r}: {error}", final=True) from None
