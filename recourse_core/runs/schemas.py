"""One schema for all parts of a table. Readers go by the first part, and fail on a later one with wider types."""

import base64
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from recourse_core.runs.folder import parquet_bytes


def schema_text(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def schema_from_text(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def widest(schemas: Sequence[pa.Schema]) -> pa.Schema:
    """The schema that all of these can be cast to."""
    wide = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    return next((schema for schema in schemas if schema.equals(wide)), wide)  # with pandas' notes, where they are true


def recast(data: bytes, schema: pa.Schema) -> bytes:
    return parquet_bytes(pq.read_table(pa.py_buffer(data)).cast(schema, safe=False))
