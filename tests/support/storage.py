"""A real S3 server: SeaweedFS."""

import json
import secrets
from pathlib import Path

from tests.support.services import free_ports

BUCKET = "lender"


def s3_server(folder: Path, address: str) -> tuple[list[str], dict[str, str], str]:
    """The command for a server with its data in `folder`, its clients' environment, and its file of keys."""
    roles = [f"{role}.port{kind}" for role in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(roles, free_ports(len(roles)), strict=True))
    key = {"accessKey": "test", "secretKey": secrets.token_hex(16)}
    identities = {"identities": [{"name": "test", "credentials": [key], "actions": ["Admin", "Read", "List", "Write"]}]}
    options = ports | {
        "dir": folder,
        "ip": address,
        "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0,
        "s3.localSocket": folder / "s3.sock",
        "filer.localSocket": folder / "filer.sock",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": "50MiB",
        "volume.preStopSeconds": 0,
    }
    environment = {
        "FSSPEC_S3_ENDPOINT_URL": f"http://{address}:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": key["accessKey"],
        "AWS_SECRET_ACCESS_KEY": key["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    return command, environment, json.dumps(identities)
