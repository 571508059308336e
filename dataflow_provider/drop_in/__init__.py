"""The Google provider's Dataflow operators and sensors, with their arguments and results, on our operations.

docs/migration.md lists where they behave differently.
"""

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
    "DataflowJobAutoScalingEventsSensor",
    "DataflowJobMessagesSensor",
    "DataflowJobMetricsSensor",
    "DataflowJobStatusSensor",
    "DataflowStartFlexTemplateOperator",
    "DataflowStartYamlJobOperator",
    "DataflowStopJobOperator",
    "DataflowTemplatedJobStartOperator",
]
