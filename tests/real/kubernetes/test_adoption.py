"""Import, render and apply over a Deployment that is serving, while the real controllers keep its endpoints."""

import json

import pytest
import yaml

from tests.lab.control_plane import wait_for
from tests.lab.endpoints import EndpointHistory
from tests.support.paths import ROOT

LIVE_SERVICE = (ROOT / "tests/quick/importing/cases/live-service.yaml").read_text()
AS_A_CHART_MAKES_IT = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: qwen}
spec:
  selector:
    matchLabels: &selector {app.kubernetes.io/name: vllm, app.kubernetes.io/instance: qwen}
  template:
    metadata: {labels: *selector}
    spec:
      volumes: [{name: shm, emptyDir: {medium: Memory, sizeLimit: 2Gi}}]
      containers:
        - name: server
          image: vllm/vllm-openai-rocm:v0.35.0
          command: [vllm, serve]
          args: [Qwen/Qwen3-8B, --max-model-len, "4096", --port, "8080"]
          ports: [{containerPort: 8080}]
          readinessProbe: {httpGet: {path: /health, port: 8080}}
          resources: {limits: {amd.com/gpu: 1}}
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
---
apiVersion: v1
kind: Service
metadata: {name: chat-api}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: vllm, app.kubernetes.io/instance: qwen}
  ports: [{port: 80, targetPort: 8080}]
"""


@pytest.fixture
def cluster(cli, control_plane, namespace, start_node, tmp_path):
    start_node(gpus=2)

    class Cluster:
        def kubectl(self, *words, stdin=None):
            return control_plane.kubectl("-n", namespace, *words, stdin=stdin).stdout

        def endpoints(self, service):
            return EndpointHistory(control_plane, namespace, service)

        def address(self, service):
            spec = control_plane.request("GET", f"/api/v1/namespaces/{namespace}/services/{service}")["spec"]
            return spec["clusterIP"], spec["type"], spec["ports"]

        def pods(self):
            return control_plane.items("pods", namespace)

        def adopt(self, manifests, **keys):
            imported = cli("import", "--gpu", "MI300X", stdin=manifests)
            recipe = yaml.safe_load(imported.stdout)
            recipe["kubernetes"] |= keys
            recipe["smoke"] = {"requests": 8, "max_tokens": 64, "concurrency": [2]}
            (tmp_path / "qwen.yaml").write_text(yaml.safe_dump(recipe))
            rendered = cli("render", tmp_path / "qwen.yaml", "--out", tmp_path)
            assert rendered.exit_code == 0, rendered.output
            self.kubectl("apply", "-f", tmp_path / "qwen")
            self.kubectl("rollout", "status", "deployment/qwen", "--timeout=120s")
            return imported

    return Cluster()


def assert_handed_over(endpoints, old):
    wait_for(lambda: not endpoints.now & old, "the old pod to leave the Service")
    since_serving = endpoints.history[endpoints.history.index(old) :]
    assert all(since_serving), since_serving
    assert len(endpoints.ever) == 2, "one old server and one new"


def test_the_live_service_never_loses_its_endpoints(cluster, namespace):
    manifests = LIVE_SERVICE.replace("namespace: default", f"namespace: {namespace}")
    cluster.kubectl("apply", "-f", "-", stdin=manifests)
    with cluster.endpoints("qwen") as endpoints:
        old, address = wait_for(lambda: endpoints.now, "the live pod"), cluster.address("qwen")
        cluster.adopt(manifests)
        assert_handed_over(endpoints, old)
    assert cluster.address("qwen") == address


def test_what_a_chart_made_is_taken_over_from_the_cluster_and_gated(cluster):
    cluster.kubectl("create", "-f", "-", stdin=AS_A_CHART_MAKES_IT)
    with cluster.endpoints("chat-api") as endpoints:
        old, address = wait_for(lambda: endpoints.now, "the live pod"), cluster.address("chat-api")
        live = cluster.kubectl("get", "deployment,service", "-o", "yaml")
        template = json.loads(cluster.kubectl("get", "deployment", "qwen", "-o", "jsonpath={.spec.template}"))
        record = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "qwen"}}
        record["spec"] = {"template": template}
        cluster.kubectl("apply", "set-last-applied", "--create-annotation", "-f", "-", stdin=json.dumps(record))

        imported = cluster.adopt(live, gate=True)
        cluster.kubectl("wait", "--for=condition=Complete", "job", "--all", "--timeout=120s")
        assert_handed_over(endpoints, old)

    assert cluster.address("chat-api") == address
    assert "`kubectl apply` did not create Deployment qwen" in imported.stderr
    containers = {pod["metadata"]["name"]: [one["name"] for one in pod["spec"]["containers"]] for pod in cluster.pods()}
    assert [containers[name] for name in endpoints.ever - old] == [["vllm", "gate"]]
    assert ["smoke"] in containers.values()
    from_the_cluster = yaml.safe_load(imported.stdout)["kubernetes"]
    assert from_the_cluster["service"]["patch"] == {
        "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": address[2][0]["nodePort"], "name": None}]}
    }
    probe = {"httpGet": {"path": "/health", "port": 8080}, "$patch": "replace"}
    assert from_the_cluster["pod_patch"] == {"spec": {"containers": [{"name": "vllm", "readinessProbe": probe}]}}
