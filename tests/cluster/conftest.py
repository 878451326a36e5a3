import pytest
from cluster.dask_cluster import DaskCluster


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.getbasetemp()) as started:
        yield started


@pytest.fixture
def cluster(shared_cluster, project):
    """Two workers, and a project that runs two pairs at once and has no key of its own."""
    shared_cluster.add_workers(2 - len(shared_cluster.workers))
    del project.env["TEST_KEY"]
    project.plan(design={"concurrency": 2}, limits={"trial_cap_usd": 1})
    return shared_cluster
