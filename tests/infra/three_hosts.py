"""One run across three hosts that share no disk, compared with the same job run locally.

As root, with iproute2, PostgreSQL and SeaweedFS installed:  python -m tests.infra.three_hosts

A host is a network namespace with a disk of its own. The services run the very commands of infra/compose.yaml.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import yaml

from recourse_core.data.tables import BUILT_IN, read_table
from tests.support.lender import assert_same_rows
from tests.support.services import PATIENCE, run, running, until
from tests.support.storage import BUCKET, s3_server

COMPOSE = Path(__file__).parents[2] / "infra" / "compose.yaml"
NUMERICAL_SETTINGS = ("OPENBLAS_CORETYPE", "NPY_", "NUMBA_CPU_", "ATEN_CPU_", "GLIBC_TUNABLES")
ADDRESSES = {"control": "10.99.0.1", "first": "10.99.0.2", "second": "10.99.0.3"}
HOSTS_FILE = f"127.0.0.1 localhost\n{ADDRESSES['control']} postgres prefect scheduler\n"
APPLICANTS = 4_000


def obstacle() -> str | None:
    if os.geteuid():
        return "network namespaces take root"
    if not all(map(shutil.which, ("ip", "weed"))) or not _postgres_programs():
        return "iproute2, SeaweedFS or PostgreSQL is not installed"
    return None


def _postgres_programs() -> Path | None:
    return max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@dataclass(frozen=True)
class Host:
    """Its processes see their own disk at `site`, where all the hosts' disks and the local run are from outside."""

    name: str
    site: Path
    environment: Mapping[str, str]

    @property
    def namespace(self) -> str:
        return f"{self.site.name}-{self.name}"

    @property
    def disk(self) -> Path:
        return self.site / self.name

    def command(self, *command: object, env: Mapping[str, str] | None = None) -> list[str]:
        own = {"HOME": self.site, "TMPDIR": self.site, "RECOURSE_KEYS": self.site / "keys"}
        # These choose the processor's instructions, and so the last bits, which must be those of the local run.
        own |= {name: value for name, value in os.environ.items() if name.startswith(NUMERICAL_SETTINGS)}
        path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "DO_NOT_TRACK": "1"}
        variables = [f"{name}={value}" for name, value in {**own, **path, **self.environment, **(env or {})}.items()]
        # `ip netns exec` gives the command mounts of its own.
        mounts = f"mount --bind {self.disk}/hosts /etc/hosts && mount --bind {self.disk} {self.site}"
        enter = f'{mounts} && cd {self.site} && exec "$@"'
        return [
            "ip",
            "netns",
            "exec",
            self.namespace,
            "sh",
            "-c",
            enter,
            "sh",
            "env",
            "-i",
            *variables,
            *map(str, command),
        ]

    def run(self, *command: object, env: Mapping[str, str] | None = None) -> str:
        done = subprocess.run(self.command(*command, env=env), capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def wait_for(self, port: object) -> None:
        listening = ["ip", "netns", "exec", self.namespace, "ss", "-Hltn", f"sport = :{port}"]
        until(lambda: subprocess.check_output(listening), f"port {port} of {self.name}", every=0.5)

    @contextmanager
    def service(self, name: str, *command: object, env: Mapping[str, str] | None = None) -> Iterator[Path]:
        log = self.disk / f"{name}.log"
        with log.open("w") as output, running(*self.command(*command, env=env), log=output):
            try:
                yield log
            except BaseException:
                print(f"--- {name} on {self.name}\n{log.read_text()[-2000:]}")
                raise


@contextmanager
def network(control: Host, *others: Host) -> Iterator[None]:
    """A bridge inside the first host. Nothing joins it to this machine's own network."""
    with ExitStack() as stack:

        def ip(host: Host, words: str) -> None:
            subprocess.run(["ip", "-n", host.namespace, *words.split()], check=True)

        for host in (control, *others):
            subprocess.run(["ip", "netns", "add", host.namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.namespace])
            if host is control:
                ip(host, "link add eth0 type bridge")
            else:
                ip(control, f"link add {host.name} type veth peer name eth0 netns {host.namespace}")
                ip(control, f"link set {host.name} master eth0 up")
            for words in (f"address add {ADDRESSES[host.name]}/24 dev eth0", "link set eth0 up", "link set lo up"):
                ip(host, words)
        yield


def write_job(folder: Path, tables: str) -> Path:
    job = yaml.safe_load((BUILT_IN / "adult.yaml").read_text())
    places = {"train": f"{tables}/train.parquet", "applicants": f"{tables}/applicants.parquet"}
    (folder / "job.yaml").write_text(yaml.safe_dump(job | places, sort_keys=False))
    return folder / "job.yaml"


def write_tables(folder: Path) -> None:
    adult = read_table("builtin:adult")
    folder.mkdir()
    adult[APPLICANTS : 3 * APPLICANTS].to_parquet(folder / "train.parquet")
    adult[:APPLICANTS].drop(columns="income").to_parquet(folder / "applicants.parquet", row_group_size=700)


def start_postgres(stack: ExitStack, host: Host) -> None:
    programs = _postgres_programs().parent
    data = host.site / "database"
    (host.disk / "database").mkdir()
    shutil.chown(host.disk / "database", "postgres")
    shutil.copyfile(host.disk / "keys" / "database-password", host.disk / "password")
    user = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
    access = ["--username=prefect", f"--pwfile={host.site}/password", "--auth=scram-sha-256"]
    host.run(*user, programs / "initdb", "--no-sync", "--encoding=UTF8", *access, data)
    with (host.disk / "database" / "pg_hba.conf").open("a") as rules:
        rules.write("host all all samenet scram-sha-256\n")
    stack.enter_context(host.service("postgres", *user, programs / "postgres", "-D", data, "-h", "postgres", "-k", ""))
    until(lambda: "ready to accept" in (host.disk / "postgres.log").read_text(), "PostgreSQL")
    query(host, "CREATE DATABASE prefect", "postgres")


def query(host: Host, sql: str, database: str = "prefect") -> list[str]:
    password = {"PGPASSWORD": (host.disk / "keys" / "database-password").read_text()}
    return host.run("psql", "-h", "postgres", "-U", "prefect", "-At", "-c", sql, database, env=password).splitlines()


def on_three_hosts(site: Path) -> Path:
    """Runs the job through its deployment, and gives a copy of its folder."""
    weed, storage, identities = s3_server(site / "s3", ADDRESSES["control"])
    control, first, second = hosts = [Host(name, site, storage) for name in ADDRESSES]
    assert run("cluster", "keys", site / "keys", "--host", "prefect").returncode == 0
    for host in hosts:
        shutil.copytree(site / "keys", host.disk / "keys")
        (host.disk / "hosts").write_text(HOSTS_FILE)
    (control.disk / "s3").mkdir()
    (control.disk / "s3" / "s3.json").write_text(identities)
    shutil.copytree(site / "tables", control.disk / "tables")
    write_job(first.disk, f"s3://{BUCKET}/tables")
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    client = services["serve"]["environment"] | {"RECOURSE_RUNS": f"s3://{BUCKET}/runs"}
    client["PREFECT_API_SSL_CERT_FILE"] = f"{site}/keys/ca.pem"

    def start(host: Host, name: str, env: Mapping[str, str] | None = None) -> Path:
        command = shlex.split(services[name]["command"].replace("$$", "$"))
        return stack.enter_context(host.service(name, *command, env=env))

    def with_s3(code: str) -> None:
        control.run("python", "-c", f"import fsspec; s3 = fsspec.filesystem('s3'); {code}")

    with network(*hosts), ExitStack() as stack:
        stack.enter_context(control.service("s3", *weed))
        start_postgres(stack, control)
        for host, name in ((control, "prefect"), (control, "scheduler"), (first, "worker"), (second, "worker")):
            start(host, name)
        control.wait_for(storage["FSSPEC_S3_ENDPOINT_URL"].rpartition(":")[2])
        with_s3(f"s3.mkdir('{BUCKET}'); s3.put('tables', '{BUCKET}/tables', recursive=True)")
        control.wait_for(4200)
        log = start(first, "serve", client)
        until(lambda: "Serving" in log.read_text(), "the deployments")
        client["PREFECT_API_AUTH_STRING"] = (site / "keys" / "password").read_text()
        second.run("prefect", "deployment", "run", "advise/nightly", "--watch", "--watch-interval", 2, env=client)
        assert query(control, "SELECT DISTINCT state_type FROM task_run") == ["COMPLETED"]
        assert all("Finished in state Completed" in (host.disk / "worker.log").read_text() for host in (first, second))
        with_s3(f"s3.get('{BUCKET}/runs/advise', 'fetched', recursive=True)")
    [folder] = (control.disk / "fetched").iterdir()
    return folder


def main(local_environment: Mapping[str, str] | None = None) -> None:
    with tempfile.TemporaryDirectory(prefix="hosts-") as temporary:
        site = Path(temporary)
        write_tables(site / "tables")
        remote = on_three_hosts(site)
        local = run("advise", write_job(site, f"{site}/tables"), "--out", site / "local", env=local_environment)
        assert local.returncode == 0, local.stderr
        assert_same_rows(remote, site / "local")
        assert (remote / "summary.json").read_text() == (site / "local" / "summary.json").read_text()
        advised = len(pd.read_parquet(remote / "counterfactuals"))
        assert advised
        print(f"Three hosts and one gave the same rows for {APPLICANTS:,} applicants, {advised:,} of them with advice.")


if __name__ == "__main__":
    sys.exit(obstacle() or main())
