"""Nobody without the password or the key can drive the servers."""

import os

import httpx
import psutil
import pytest
from distributed import Client

from recourse_core import InputError
from recourse_flows.infra.cluster import security
from recourse_flows.infra.keys import make_keys
from recourse_flows.infra.settings import NO_ANALYTICS
from tests.support.services import RECOURSE, marked_processes, running

pytestmark = pytest.mark.processes


def test_the_local_server_wants_its_password_and_lets_no_page_in(prefect, home):
    with httpx.Client(base_url=prefect.url, trust_env=False) as visitor:
        assert visitor.post("/api/flow_runs/filter").status_code == 401
        assert visitor.post("/api/flow_runs/filter", auth=("recourse", "wrong")).status_code == 401
        asking = {"Origin": "https://example.com", "Access-Control-Request-Method": "POST"}
        assert "access-control-allow-origin" not in visitor.options("/api/flows/", headers=asking).headers
        assert "<html" in visitor.get("/v2/").text
    assert prefect.call("GET", "/admin/settings")["server"]["analytics_enabled"] is False
    assert not any((home / name).stat().st_mode & 0o077 for name in ("password", "prefect.db", "server.log"))


def assert_refuses_strangers(address, folder):
    make_keys(folder / "other-keys")
    with pytest.raises(OSError):
        Client(address.replace("tls://", "tcp://"), timeout=2, set_as_default=False)
    with pytest.raises(OSError):
        Client(address, security=security(folder / "other-keys"), timeout=2, set_as_default=False)


def test_a_cluster_refuses_a_client_without_its_key(cluster, tmp_path):
    assert_refuses_strangers(cluster.address, tmp_path)
    # The authority's certificate is public. Trusting the scheduler must not be enough to be trusted by it.
    (tmp_path / "other-keys" / "ca.pem").write_bytes((cluster.keys / "ca.pem").read_bytes())
    with pytest.raises(OSError):
        Client(cluster.address, security=security(tmp_path / "other-keys"), timeout=2, set_as_default=False)
    with Client(cluster.address, security=security(cluster.keys), set_as_default=False) as client:
        assert client.submit(os.getpid).result() != os.getpid()


def test_a_local_run_listens_on_loopback_only_and_behind_keys(prefect, lender, mark, tmp_path):
    lender.set_trap("stall")
    out = tmp_path / "run"
    with running(RECOURSE, *lender.advise(out, "--workers", 1), env={"TEST_MARK": mark}) as command:
        worker = psutil.Process(lender.caught(command))
        sockets = [each for process in marked_processes(mark) for each in process.net_connections()]
        assert {address.ip for each in sockets for address in (each.laddr, each.raddr) if address} == {"127.0.0.1"}
        assert NO_ANALYTICS.items() <= worker.environ().items()
        assert_refuses_strangers(prefect.flow_runs(out)[0]["parameters"]["cluster"]["scheduler"], tmp_path)


def test_keys_are_private_and_never_overwritten(tmp_path):
    make_keys(tmp_path / "keys")
    assert not any(each.stat().st_mode & 0o077 for each in tmp_path.rglob("*"))
    with pytest.raises(InputError, match="never overwritten"):
        make_keys(tmp_path / "keys")
