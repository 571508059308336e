"""Point the Google provider at loopback. Its connection has no field for the endpoint, and nothing else is changed."""

import os

from airflow.providers.google.cloud.hooks import dataflow as hooks
from airflow.providers.google.cloud.triggers import dataflow as triggers
from google.api_core.client_options import ClientOptions


def use_endpoint(variable):
    """Its operators speak REST, and its triggers gRPC. A process does only one of the two."""
    assert hasattr(hooks.DataflowHook, "get_client_options")
    hooks.DataflowHook.get_client_options = lambda *_, **__: ClientOptions(api_endpoint=os.environ[variable])


class TemplateJobStartTrigger(triggers.TemplateJobStartTrigger):
    """For a real triggerer, which imports nothing but the trigger's class."""

    def serialize(self):
        return f"{__name__}.TemplateJobStartTrigger", super().serialize()[1]

    def run(self):
        use_endpoint("GRPC_ENDPOINT")
        return super().run()
