"""Let a user's own DAGs run on the emulator, though their templates are in a bucket that it does not have."""

from dataflow_provider.core.labels import NAME_LABEL
from dataflow_provider.emulator import Emulator, Script
from dataflow_provider.emulator.record import Request

_BATCH_SECONDS = 15
# So that an edit shows up in the web UI.
SETTINGS = {
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "10",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "30",
}


def stand_in_for_missing_templates(dataflow: Emulator) -> None:
    """A template that is not in the emulator's folder gives a batch job that succeeds, or for a deploy a stream."""

    def stand_in(request: Request) -> None:
        launch = request.body.get("launchParameter", request.body)
        template = (
            request.query.get("gcsPath") or launch.get("containerSpecGcsPath") or launch["containerSpec"]["image"]
        )
        if template.endswith("/Yaml_Template") or (template.startswith("gs://") and dataflow.path(template).is_file()):
            return
        environment = launch.get("environment", {})
        streams = NAME_LABEL in environment.get("additionalUserLabels", {}) or launch.get("update")
        streams = streams or environment.get("enableStreamingEngine")
        dataflow.add_template(template, Script.streams() if streams else Script.succeeds(seconds=_BATCH_SECONDS))

    dataflow.before("launch", stand_in, times=None)
