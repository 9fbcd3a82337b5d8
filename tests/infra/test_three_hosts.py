import pytest

from tests.infra import three_hosts


@pytest.mark.processes
@pytest.mark.skipif(bool(three_hosts.obstacle()), reason=str(three_hosts.obstacle()))
def test_three_hosts_with_postgresql_and_s3_give_the_local_runs_rows(prefect, cluster):
    three_hosts.main(prefect.environment | cluster.environment)
