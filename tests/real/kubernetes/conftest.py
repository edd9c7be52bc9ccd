from contextlib import ExitStack

import pytest

from tests.lab.control_plane import wait_for
from tests.support.cluster import fresh_namespace


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_namespace(control_plane, cleanup):
    return lambda level="baseline": cleanup.enter_context(fresh_namespace(control_plane, level))


@pytest.fixture
def namespace(new_namespace):
    return new_namespace()


@pytest.fixture
def add_bare_node(control_plane, cleanup):
    """A node that the scheduler can bind to, and that runs nothing."""

    def add(description):
        control_plane.request("POST", "/api/v1/nodes", description)
        cleanup.callback(control_plane.request, "DELETE", f"/api/v1/nodes/{description['metadata']['name']}")

    return add


@pytest.fixture(scope="module")
def crds(control_plane, shared_data):
    """Removed again, since other tests need a cluster without them."""
    folder = shared_data / "crds"
    control_plane.kubectl("create", "-f", folder)
    established = ["wait", "--for=condition=Established", "-f", folder]
    wait_for(lambda: control_plane.kubectl(*established, check=False).returncode == 0, "the CRDs")
    yield
    control_plane.kubectl("delete", "-f", folder)
    for group in ("leaderworkerset.x-k8s.io", "monitoring.coreos.com"):
        wait_for(lambda group=group: not control_plane.request("GET", f"/apis/{group}/v1"), "the CRDs to go")
