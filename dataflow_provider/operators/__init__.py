"""The Dataflow operators."""

from dataflow_provider.operators.checks import DataflowJobCostOperator, DataflowMetricCheckOperator
from dataflow_provider.operators.deploy import DataflowDeployStreamingJobOperator
from dataflow_provider.operators.launch import (
    DataflowLaunchClassicTemplateOperator,
    DataflowLaunchFlexTemplateOperator,
)
from dataflow_provider.operators.read import (
    DataflowGetJobMetricsOperator,
    DataflowGetJobOperator,
    DataflowListJobMessagesOperator,
    DataflowListJobsOperator,
)
from dataflow_provider.operators.stop import DataflowStopJobOperator

__all__ = [
    "DataflowDeployStreamingJobOperator",
    "DataflowGetJobMetricsOperator",
    "DataflowGetJobOperator",
    "DataflowJobCostOperator",
    "DataflowLaunchClassicTemplateOperator",
    "DataflowLaunchFlexTemplateOperator",
    "DataflowListJobMessagesOperator",
    "DataflowListJobsOperator",
    "DataflowMetricCheckOperator",
    "DataflowStopJobOperator",
]
