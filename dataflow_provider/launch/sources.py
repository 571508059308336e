"""What a launch runs: a Flex template or a classic one. Each knows its own API call."""

from datetime import timedelta
from typing import ClassVar

from dataflow_provider.core import values
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.job import STARTUP_LIMIT
from dataflow_provider.core.record import Json
from dataflow_provider.core.values import shown


class Source:
    # "Flex" or "classic", as errors name it.
    kind: ClassVar[str]
    # How long Dataflow's lists may leave out a job that was launched from it.
    unlisted_for: ClassVar[timedelta]
    # Whether the environment's settings reach the pipeline as options, beside the parameters.
    settings_become_options: ClassVar[bool] = False
    # The name of the request's field for an update's renamed steps.
    renames_field: ClassVar[str]

    def __init__(self, path: str) -> None:
        self.path = path

    def request(self, launch: Json, *, validate_only: bool) -> tuple[str, Json | None, Json]:
        """The API method, query and body that launch this source with the parameters in `launch`."""
        raise NotImplementedError


class FlexTemplate(Source):
    kind = "Flex"
    unlisted_for = STARTUP_LIMIT
    settings_become_options = True
    renames_field = "transformNameMappings"

    def request(self, launch: Json, *, validate_only: bool) -> tuple[str, Json | None, Json]:
        body = {"launchParameter": launch | {"containerSpecGcsPath": self.path}, "validateOnly": validate_only}
        return "flexTemplates:launch", None, body


class ClassicTemplate(Source):
    kind = "classic"
    unlisted_for = timedelta(minutes=2)
    renames_field = "transformNameMapping"

    def request(self, launch: Json, *, validate_only: bool) -> tuple[str, Json | None, Json]:
        return "templates:launch", {"gcsPath": self.path, "validateOnly": validate_only}, launch


def read_template_path(value: object) -> str:
    path = values.text(value)
    if path.lower().endswith((".py", ".jar")):
        raise InvalidInputError(
            f"is {shown(path)}, a pipeline's code. Dataflow launches a staged template: make one with "
            "`gcloud dataflow flex-template build` (Flex) or by running the pipeline with --template_location "
            "(classic), and give the path of the file that this writes."
        )
    if values.storage_path(path).endswith("/") or path.count("/") < 3:
        raise InvalidInputError(f"is {shown(path)}, a bucket or folder. Give the path of the template's file.")
    return path
