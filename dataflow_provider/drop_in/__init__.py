"""The Google provider's Dataflow tasks and the Beam provider's Python operator, on our operations.

docs/drop-ins.md lists where they behave differently.
"""

from dataflow_provider.drop_in.beam import BeamRunPythonPipelineOperator
from dataflow_provider.drop_in.beam_arguments import CheckJobRunning, DataflowConfiguration
from dataflow_provider.drop_in.launches import (
    DataflowStartFlexTemplateOperator,
    DataflowStartYamlJobOperator,
    DataflowTemplatedJobStartOperator,
)
from dataflow_provider.drop_in.sensors import (
    DataflowJobAutoScalingEventsSensor,
    DataflowJobMessagesSensor,
    DataflowJobMetricsSensor,
    DataflowJobStatusSensor,
)
from dataflow_provider.drop_in.stop import DataflowStopJobOperator

__all__ = [
    "BeamRunPythonPipelineOperator",
    "CheckJobRunning",
    "DataflowConfiguration",
    "DataflowJobAutoScalingEventsSensor",
    "DataflowJobMessagesSensor",
    "DataflowJobMetricsSensor",
    "DataflowJobStatusSensor",
    "DataflowStartFlexTemplateOperator",
    "DataflowStartYamlJobOperator",
    "DataflowStopJobOperator",
    "DataflowTemplatedJobStartOperator",
]
