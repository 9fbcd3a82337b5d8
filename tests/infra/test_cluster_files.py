"""The files for Docker and Kubernetes, each checked by a validator for its kind. No test here starts a container."""

import os
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml

from recourse_flows.flows.cli import application

INFRA = Path(__file__).parents[2] / "infra"
MANIFESTS = [each for file in sorted(INFRA.glob("kubernetes/*.yaml")) for each in yaml.safe_load_all(file.read_text())]


def validate(program, *arguments, env=None):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *arguments], env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_dockerfile():
    validate("hadolint", INFRA / "Dockerfile")


def test_the_compose_file_publishes_only_the_ui_and_only_on_loopback(tmp_path):
    site = {"RECOURSE_USER": "1000", "RECOURSE_SITE": str(tmp_path)}
    services = yaml.safe_load(validate("docker-compose", "-f", INFRA / "compose.yaml", "config", env=site))["services"]
    ports = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert ports == [("prefect", "127.0.0.1")]


def test_one_service_builds_the_image_and_none_pulls_it():
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
    ours = [service for service in services.values() if service["image"].startswith("recourse-flows")]
    assert [service["pull_policy"] for service in ours] == ["never"] * 4
    assert sum("build" in service for service in ours) == 1


def test_the_plain_kubernetes_manifests():
    validate("kubernetes-validate", "--strict", INFRA / "kubernetes/prefect.yaml", INFRA / "kubernetes/postgres.yaml")


def closed(schema):
    """A schema that refuses unknown fields, as `kubectl apply` does."""
    if not isinstance(schema, dict):
        return schema
    return {key: closed(value) for key, value in schema.items()} | (
        {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    )


def test_the_dask_cluster_fits_the_operators_definition():
    if not (definition := os.environ.get("DASK_CLUSTER_CRD")):
        pytest.skip("DASK_CLUSTER_CRD does not name the Dask operator's daskcluster.yaml")
    schema = yaml.safe_load(Path(definition).read_text())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    [cluster] = [each for each in MANIFESTS if each["kind"] == "DaskCluster"]
    jsonschema.validate(cluster["spec"], closed(schema["properties"]["spec"]))


def commands_in(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    own = [node["args"]] if isinstance(node, dict) and "args" in node else []
    return own + [command for child in children for command in commands_in(child)]


def test_every_container_runs_a_command_that_parses(monkeypatch):
    monkeypatch.setenv("RECOURSE_KEYS", "/keys")
    monkeypatch.setenv("RECOURSE_RUNS", "s3://runs")
    commands = commands_in(MANIFESTS)
    assert len(commands) == 4
    for _, *words in commands:
        command = typer.main.get_command(application())
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("recourse", words)
