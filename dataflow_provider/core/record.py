"""The base of every value that is read from Dataflow or stored in Airflow."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

Json = dict[str, Any]


class Record(BaseModel):
    """Immutable, and camelCase as JSON. Schemas are built on first use, so parsing a DAG pays for none."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, frozen=True, defer_build=True)

    def model_post_init(self, _: Any, /) -> None:
        # Nothing here asks which fields were given, and that set is half of a record's memory.
        self.model_fields_set.clear()

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)


def stored_as(json_name: str) -> Any:
    """Annotates a field whose name in JSON differs from its name in Python."""
    return Field(alias=json_name)
