"""What a task needs only when it runs. Methods import from here, so that parsing a DAG loads none of it.

It is one module so that all is loaded before a session opens: `on_kill` runs in a signal handler, which could
otherwise meet a module that is half imported.
"""

from dataflow_provider.core.failures import describe
from dataflow_provider.core.ownership import STARTUP_LIMIT
from dataflow_provider.core.progress import Progress
from dataflow_provider.core.waits import Outcome, runs_on
from dataflow_provider.flows import checking, deploying, launching, reading, stopping
from dataflow_provider.flows.session import Mode, Suspended
from dataflow_provider.host import AirflowHost, new_mask
from dataflow_provider.operators.killing import Kill
from dataflow_provider.postmortem import abandon_job, progress_from_xcom
from dataflow_provider.sessions import Access
from dataflow_provider.triggers import DataflowTrigger

__all__ = [
    "STARTUP_LIMIT",
    "Access",
    "AirflowHost",
    "DataflowTrigger",
    "Kill",
    "Mode",
    "Outcome",
    "Progress",
    "Suspended",
    "abandon_job",
    "checking",
    "deploying",
    "describe",
    "launching",
    "new_mask",
    "progress_from_xcom",
    "reading",
    "runs_on",
    "stopping",
]
