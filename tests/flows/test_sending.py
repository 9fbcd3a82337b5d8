"""Values that many tasks share."""

import threading

import pytest

from recourse_core.errors import RunError


@pytest.mark.processes
def test_a_shared_value_reaches_a_second_worker_after_its_use_made_it_unpicklable(cluster):
    from distributed import Client

    from recourse_flows.flows.plumbing.sending import SharedValue
    from recourse_flows.infra.cluster import security

    def use(parameters):
        parameters["shared"].setdefault("lock", threading.Lock())
        parameters["shared"]["uses"] += 1
        return parameters["shared"]["uses"]

    keys = security(cluster.environment["RECOURSE_KEYS"])
    with Client(cluster.environment["RECOURSE_SCHEDULER"], security=keys, set_as_default=False) as client:
        client.wait_for_workers(2)
        shared = SharedValue(client, {"uses": 0})
        shared._parcel.result(30)
        [holder] = client.who_has([shared._parcel])[shared._parcel.key]
        [other] = set(client.nthreads()) - {holder}
        uses = [
            client.submit(use, parameters={"shared": shared.argument}, workers=[worker], pure=False).result(30)
            for worker in (holder, holder, other)
        ]
        assert uses == [1, 2, 1]
        with pytest.raises(RunError, match="a dict cannot be pickled"):
            SharedValue(client, {"lock": threading.Lock()})
