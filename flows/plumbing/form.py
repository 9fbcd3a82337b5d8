"""Parameters as the Prefect UI's form shows them: a few usual keys, where all of a job's would fill ten screens."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import GetJsonSchemaHandler

from recourse_core.job import Job
from recourse_flows.infra.cluster import Cluster


@dataclass(frozen=True)
class ShownKeys:
    """The form has a field for these keys, in this order. It keeps the others' values, and can edit them as JSON."""

    keys: tuple[str, ...]

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        reference = handler(core_schema)
        schema = handler.resolve_ref_schema(reference)
        others = schema["properties"]
        schema["properties"] = {key: others.pop(key) | {"position": at} for at, key in enumerate(self.keys)}
        # The UI draws only `properties`, while the server validates these just the same.
        schema["patternProperties"] = {f"^{key}$": value for key, value in others.items()}
        return reference


JobForm = Annotated[Job, ShownKeys(("applicants", "invalidation", "model", "train"))]
ClusterForm = Annotated[Cluster, ShownKeys(("workers",))]
