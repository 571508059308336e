"""What a task needs only when it runs. Methods import from here, so that parsing a DAG loads none of it.

It is one module so that all is loaded before a session opens: `on_kill` runs in a signal handler, which could
otherwise meet a module that is half imported.
"""

from dataflow_provider.core.failures import describe
from dataflow_provider.core.waits import Outcome
from dataflow_provider.flows import checking, deploying, launching, reading, stopping
from dataflow_provider.flows.session import Mode, Progress, Suspended
from dataflow_provider.host import AirflowHost, mask
from dataflow_provider.sessions import Access
from dataflow_provider.triggers import GIVEN_UP, DataflowTrigger

__all__ = [
    "GIVEN_UP",
    "Access",
    "AirflowHost",
    "DataflowTrigger",
    "Mode",
    "Outcome",
    "Progress",
    "Suspended",
    "checking",
    "deploying",
    "describe",
    "launching",
    "mask",
    "reading",
    "stopping",
]
