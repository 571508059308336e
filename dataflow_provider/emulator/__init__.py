"""Dataflow's REST API on loopback, for tests. It shares no code with the provider that it tests."""

try:
    import starlette  # noqa: F401
    import uvicorn  # noqa: F401
except ImportError as error:
    raise ImportError(
        "The Dataflow emulator needs the extra `emulator`: pip install 'airflow-provider-dataflow[emulator]'"
    ) from error

from dataflow_provider.emulator.emulator import Emulator, serve
from dataflow_provider.emulator.job import Job
from dataflow_provider.emulator.record import Request
from dataflow_provider.emulator.script import LogLine, Message, Metric, Pipeline, Script, Step, Stop
from dataflow_provider.emulator.settings import Settings

__all__ = [
    "Emulator",
    "Job",
    "LogLine",
    "Message",
    "Metric",
    "Pipeline",
    "Request",
    "Script",
    "Settings",
    "Step",
    "Stop",
    "serve",
]
