"""What the DESCRIPTION view tells about a job. It holds parameters in clear text, so it is never stored."""

from __future__ import annotations

import graphlib
from dataclasses import dataclass, field

from dataflow_provider.core.masking import with_variables
from dataflow_provider.core.record import Json


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    # The pipeline's options that are text. The launch's parameters are among them.
    options: dict[str, str] = field(default_factory=dict)
    # Experiments and service options, which Dataflow takes for the same purposes.
    experiments: tuple[str, ...] = ()
    is_flexrs: bool = False
    has_resource_based_billing: bool = False
    transforms: tuple[Json, ...] = ()

    @property
    def steps(self) -> list[str]:
        """The names of the pipeline's transforms, each after those that it reads from."""
        named = [each for each in self.transforms if each.get("name")]
        makers = {output: each["name"] for each in named for output in each.get("outputCollectionName", [])}
        inputs = {
            each["name"]: [makers[name] for name in each.get("inputCollectionName", []) if name in makers]
            for each in named
        }
        try:
            return list(graphlib.TopologicalSorter(inputs).static_order())
        except graphlib.CycleError:
            # The API calls this format preliminary.
            return list(inputs)

    @property
    def is_empty(self) -> bool:
        return self == Description()

    @classmethod
    def from_api(cls, body: Json) -> Description:
        environment = body.get("environment", {})
        sdk = environment.get("sdkPipelineOptions", {})
        shown = [*sdk.get("display_data", []), *body.get("pipelineDescription", {}).get("displayData", [])]
        options = [
            *sdk.get("options", {}).items(),
            *((entry.get("key", ""), entry.get("strValue", entry.get("value"))) for entry in shown),
        ]
        return cls(
            options=with_variables({key: value for key, value in options if isinstance(value, str)}),
            experiments=(*environment.get("experiments", []), *environment.get("serviceOptions", [])),
            is_flexrs=environment.get("flexResourceSchedulingGoal", "FLEXRS_UNSPECIFIED") != "FLEXRS_UNSPECIFIED",
            has_resource_based_billing=bool(environment.get("useStreamingEngineResourceBasedBilling")),
            transforms=tuple(body.get("pipelineDescription", {}).get("originalPipelineTransform", [])),
        )
