"""What import keeps of a workload and its Service, judged by what the recipe then renders."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from specrecipe.author.importing import import_recipe
from specrecipe.base.errors import SpecrecipeError
from specrecipe.lint import lint_loaded
from specrecipe.recipe.source import Source
from specrecipe.render.kubernetes import manifests, workload_file
from specrecipe.yaml_text import yaml_text
from tests.support.cluster import GEMMA, SITE, TWO_NODES, plan_of
from tests.support.paths import ROOT
from tests.support.recipes import plan_from

CASES = Path(__file__).parent / "cases"
LIVE = (CASES / "live-service.yaml").read_text()
FULL = (CASES / "full-deployment.yaml").read_text().replace("$(NODE_IP)", "collector")
FULL_OBJECTS = list(yaml.safe_load_all(FULL))
DEPLOYMENT, SERVICE = yaml.safe_load_all(LIVE)
SHORT = {"namespace": "default", "rollout": "surge", "selector": {"app": "qwen"}, "service": {"port": 80}}


def data(text):
    return yaml.safe_load(text)


def deployment(server="{}", pod="{}", spec="{}", pod_metadata="{}"):
    changed = deepcopy(DEPLOYMENT)
    template = changed["spec"]["template"]
    more = data(pod)
    template["spec"]["containers"][0] |= data(server)
    template["spec"]["containers"] += more.pop("containers", [])
    template["spec"] |= more
    template["metadata"] |= data(pod_metadata)
    changed["spec"] |= data(spec)
    return changed


def service(spec="{}", **metadata):
    return SERVICE | {"metadata": SERVICE["metadata"] | metadata, "spec": SERVICE["spec"] | data(spec)}


def named(items):
    return {item["name"]: item for item in items}


class Adopted:
    def __init__(self, *objects):
        text = objects[0] if isinstance(objects[0], str) else yaml_text(objects)
        imported = import_recipe(Source(Path("live.yaml"), text), "MI300X")
        self.text, self.notes = imported.text, "\n".join(imported.notes)
        self.keys = data(imported.text).get("kubernetes", {})
        self.findings = lint_loaded(imported.plan.loaded)
        self.plan = plan_from(imported.text)
        files = manifests(self.plan)
        assert files == manifests(imported.plan)
        (self.workload,), (self.service,) = files[workload_file(self.plan)], files["service.yaml"]

    @property
    def pod(self):
        assert [finding.message for finding in self.findings if finding.severity == "error"] == []
        return self.workload["spec"]["template"]["spec"]

    @property
    def server(self):
        return self.pod["containers"][0]

    @property
    def env(self):
        return {each["name"]: each.get("value", each.get("valueFrom")) for each in self.server["env"]}

    def source_of(self, path, container="vllm"):
        containers = named([*self.pod["containers"], *self.pod.get("initContainers", [])])
        (mount,) = (each for each in containers[container]["volumeMounts"] if each["mountPath"] == path)
        return {key: value for key, value in named(self.pod["volumes"])[mount["name"]].items() if key != "name"}


def test_a_plain_deployment_gives_a_short_recipe():
    adopted = Adopted(LIVE)
    assert adopted.keys == SHORT
    assert adopted.workload["spec"]["selector"] == DEPLOYMENT["spec"]["selector"]
    assert adopted.service["spec"] == SERVICE["spec"]
    assert "kubernetes.gate: true" in adopted.notes


def test_what_the_api_server_fills_in_is_left_out():
    live = deployment(
        "{imagePullPolicy: IfNotPresent, terminationMessagePath: /dev/termination-log, terminationMessagePolicy: File,"
        " ports: [{name: http, containerPort: 8000, protocol: TCP}]}",
        "{dnsPolicy: ClusterFirst, restartPolicy: Always, schedulerName: default-scheduler, securityContext: {},"
        " terminationGracePeriodSeconds: 30}",
        "{progressDeadlineSeconds: 600, revisionHistoryLimit: 10, strategy: {rollingUpdate: {maxSurge: 25%}}}",
        "{creationTimestamp: null, annotations: {kubectl.kubernetes.io/restartedAt: today}}",
    )
    live["metadata"] |= {"uid": "1", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "s3cr3t"}}
    front = service("{clusterIP: 10.96.0.7, clusterIPs: [10.96.0.7], type: ClusterIP, sessionAffinity: None}", uid="2")
    adopted = Adopted({"apiVersion": "v1", "kind": "List", "items": [live | {"status": {"replicas": 1}}, front]})
    assert (adopted.text, adopted.notes) == (Adopted(LIVE).text, Adopted(LIVE).notes)


def test_a_full_deployment_keeps_its_pod():
    adopted, source = Adopted(FULL), FULL_OBJECTS[0]["spec"]["template"]["spec"]
    for key in ("serviceAccountName", "priorityClassName", "hostIPC", "nodeSelector", "initContainers"):
        assert adopted.pod[key] == source[key]
    for key in ("envFrom", "securityContext"):
        assert adopted.server[key] == source["containers"][0][key]
    for mount in source["containers"][0]["volumeMounts"]:
        assert {"name": mount["name"]} | adopted.source_of(mount["mountPath"]) in source["volumes"]
    assert adopted.keys["resources"] == {"cpu": 24, "memory": "200Gi", "shared_memory": "32Gi"}
    assert (adopted.keys["port"], adopted.keys["labels"]) == (8080, {"team": "search", "cost-center": 4711})
    assert adopted.env["NODE_IP"] == {"fieldRef": {"fieldPath": "status.hostIP"}}
    assert "automountServiceAccountToken" not in adopted.pod


def test_findings_in_the_patch_point_at_the_inputs_lines():
    text = FULL.replace("priorityClassName", "priorityClasName").replace("{name: tpl, mountPath", "{name: x, mountPath")
    lines = {(one.rule, text.splitlines()[one.line - 1].split(":")[0].strip()) for one in Adopted(text).findings}
    assert lines >= {
        ("unknown-field", "priorityClasName"),
        ("patch-exceeds-profile", "hostIPC"),
        ("patch-exceeds-profile", "- {name"),
        ("broken-pod", "volumeMounts"),
    }


@pytest.mark.parametrize(
    ("strategy", "rollout"),
    [
        ("{type: Recreate}", "replace"),
        ("{rollingUpdate: {maxSurge: 0}}", "replace"),
        ("{rollingUpdate: {maxSurge: 0%}}", "replace"),
        ("{rollingUpdate: {maxUnavailable: 1}}", "surge"),
    ],
)
def test_the_rollout_surges_where_it_did(strategy, rollout):
    adopted = Adopted(deployment(spec=f"{{strategy: {strategy}}}"), SERVICE)
    assert adopted.plan.kubernetes.rollout == rollout
    assert ("outage" in adopted.notes) == (rollout == "replace")


@pytest.mark.parametrize(
    ("kind", "spec", "keys"),
    [
        (
            "HorizontalPodAutoscaler",
            "{scaleTargetRef: {kind: Deployment, name: qwen}, minReplicas: 2}",
            ("external", 2),
        ),
        ("ScaledObject", "{scaleTargetRef: {name: qwen}}", ("external", None)),
        ("ScaledObject", "{scaleTargetRef: {name: other}}", (None, 5)),
    ],
)
def test_an_autoscaler_keeps_the_replicas(kind, spec, keys):
    adopted = Adopted(deployment(spec="{replicas: 5}"), {"kind": kind, "metadata": {"name": "a"}, "spec": data(spec)})
    assert (adopted.keys.get("autoscale"), adopted.keys.get("replicas")) == keys
    assert ("Hand that field over" in adopted.notes) == bool(keys[0])


def test_a_service_keeps_its_name_type_and_ports():
    ports = "[{name: http, port: 9090, targetPort: stats}, {name: web, port: 443, targetPort: api, nodePort: 30443}]"
    adopted = Adopted(
        deployment(
            "{ports: [{name: api, containerPort: 8000}], livenessProbe: {tcpSocket: {port: api}}}",
            "{containers: [{name: exporter, image: a, ports: [{name: stats, containerPort: 9100}]}]}",
        ),
        service(f"{{type: LoadBalancer, ports: {ports}}}", name="front", labels={"a": "b"}, annotations={"lb": "1"}),
    )
    metadata, spec = adopted.service["metadata"], adopted.service["spec"]
    assert (metadata["name"], metadata["labels"]["a"], metadata["annotations"]) == ("front", "b", {"lb": "1"})
    assert spec["type"] == "LoadBalancer"
    assert spec["ports"] == [
        {"name": "web", "port": 443, "targetPort": 8000, "nodePort": 30443},
        {"name": "http", "port": 9090, "targetPort": 9100},
    ]
    assert adopted.server["livenessProbe"] == {"tcpSocket": {"port": "http"}}


def test_a_service_goes_on_leading_through_a_proxy():
    proxy = "{name: vllm, image: a, args: [b], ports: [{name: http, containerPort: 4180}], readinessProbe: PROBE}"
    proxy = proxy.replace("PROBE", "{httpGet: {path: /, port: http}}")
    live = deployment("{name: gate, ports: [], args: [a/b, --host, 127.0.0.1]}", f"{{containers: [{proxy}]}}")
    adopted = Adopted(live, service("{ports: [{port: 80, targetPort: http}]}"))
    assert adopted.service["spec"]["ports"] == [{"port": 80, "targetPort": 4180}]
    sidecar = adopted.pod["containers"][1]
    assert (sidecar["name"], sidecar["ports"][0]["name"]) == ("vllm-2", "http-2")
    assert sidecar["readinessProbe"]["httpGet"]["port"] == "http-2"
    assert "listened only on loopback" in adopted.notes


LABELLED = deployment(
    "{ports: [{name: api, containerPort: 8000}]}",
    pod_metadata="{labels: {app: qwen, tier: llm, app.kubernetes.io/name: chat}}",
)


@pytest.mark.parametrize(
    ("objects", "says"),
    [
        ([DEPLOYMENT], "A live Service called qwen would be overwritten"),
        ([DEPLOYMENT, service(namespace="other")], "No Service in the input"),
        ([DEPLOYMENT, service("{selector: {app: other}}")], "No Service in the input"),
        ([DEPLOYMENT, service("{publishNotReadyAddresses: true}")], "Left out publishNotReadyAddresses"),
        ([LABELLED, service("{selector: {tier: llm}}")], "selects by tier, and will select by app"),
        ([deployment("{resources: {claims: [{name: gpu}]}}")], "a request for 1 of amd.com/gpu"),
        ([deployment("{image: 'example.com/baked:1'}")], "If the image holds the weights"),
        ([deployment("{args: [Qwen/Qwen3-8B, --host, '::']}")], "only on IPv4"),
        ([deployment("{args: [Qwen/Qwen3-8B, --api-key, one, two]}")], "Clients that use the other 1 will be refused"),
        ([DEPLOYMENT, service(name="RELEASE-NAME-vllm")], "Set kubernetes.service.name"),
        ([LABELLED, service("{ports: [{port: 1, targetPort: api}]}", name="b"), SERVICE], "First make it target 8000"),
        ([deployment(spec="{selector: {matchExpressions: [{key: app, operator: Exists}]}}")], "will be refused"),
        ([deployment(spec="{minReadySeconds: 30}")], "have no recipe key: minReadySeconds"),
        ([deployment("{resources: {limits: {amd.com/gpu: 4}}}")], "asked for 4 GPUs"),
        ([deployment("{resources: {limits: {nvidia.com/gpu: 1}}}")], "Left out nvidia.com/gpu"),
        ([deployment(pod="{terminationGracePeriodSeconds: 60}")], "shorter than the 120 s"),
        ([deployment(pod="{hostIPC: maybe}")], "Left out hostIPC"),
    ],
)
def test_what_is_not_kept_is_announced(objects, says):
    adopted = Adopted(*objects)
    assert says in adopted.notes
    assert adopted.pod


def test_of_several_services_the_one_for_clients_is_taken():
    others = service("{clusterIP: None}"), service("{ports: [{port: 9100}]}", name="metrics")
    adopted = Adopted(DEPLOYMENT, *others, service(name="front"))
    assert adopted.keys["service"] == {"name": "front", "port": 80}
    assert "not imported: Service qwen, Service metrics" in adopted.notes
    assert "will lose" not in adopted.notes


def test_a_label_that_a_service_selects_by_stays_off_the_jobs_pod():
    live = LABELLED | {"metadata": {"name": "qwen", "labels": {"tier": "llm", "team": "a"}}}
    for services in ([], [SERVICE, service("{selector: {tier: llm}}", name="all")]):
        keys = Adopted(live, *services).keys
        assert (keys["labels"], keys["server_labels"]) == (
            {"team": "a"},
            {"tier": "llm", "app.kubernetes.io/name": "chat"},
        )


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("/root/.cache", {"HF_HOME": "/root/.cache/huggingface", "VLLM_CACHE_ROOT": "/root/.cache/vllm"}),
        ("/root/.cache/huggingface/", {"HF_HOME": "/root/.cache/huggingface"}),
        ("/home/me/.cache/huggingface/hub", {"HF_HOME": "/home/me/.cache/huggingface"}),
        ("/models", {}),
    ],
)
def test_a_mounted_cache_stays_in_use(path, kept):
    claim = {"persistentVolumeClaim": {"claimName": "hub"}}
    adopted = Adopted(
        deployment(
            f"{{volumeMounts: [{{name: cache, mountPath: {path}}}]}}", str({"volumes": [{"name": "cache", **claim}]})
        )
    )
    assert adopted.source_of(path.rstrip("/")) == claim
    assert {name: value for name, value in adopted.env.items() if "/.cache" in value} == kept


def test_volumes_keep_their_sources_whatever_they_are_called():
    mounts = "{cache: /scratch, shm: /dev/shm, claim-1: /a, models: /models, state: /cache}"
    volumes = data("""
        cache: {hostPath: {path: /nvme}}
        shm: {emptyDir: {medium: Memory}}
        claim-1: {persistentVolumeClaim: {claimName: shared}}
        models: {persistentVolumeClaim: {claimName: models}}
        state: {configMap: {name: state}}""")
    server = {"volumeMounts": [{"name": name, "mountPath": path} for name, path in data(mounts).items()]}
    fetch = {"name": "fetch", "image": "a", "volumeMounts": [{"name": "claim-1", "mountPath": "/b"}]}
    pod = {"volumes": [{"name": name, **source} for name, source in volumes.items()], "initContainers": [fetch]}
    adopted = Adopted(deployment(str(server), str(pod)))
    assert {name: adopted.source_of(path) for name, path in data(mounts).items()} == volumes
    assert adopted.source_of("/b", "fetch") == volumes["claim-1"]
    assert list(adopted.keys["volumes"]) == ["models"]
    assert adopted.env["HF_HOME"] == "/root/.cache/huggingface", "/cache cannot be written to"


@pytest.mark.parametrize(
    ("stated", "requests", "limits"),
    [
        ("{limits: {cpu: 2, memory: 12Gi}}", {"cpu": "2", "memory": "12Gi"}, {"cpu": "2", "memory": "12Gi"}),
        ("{requests: {memory: 9Gi}, limits: {memory: 12Gi}}", {"cpu": "3", "memory": "9Gi"}, {"memory": "12Gi"}),
        ("{limits: {memory: 9000000Ki}}", {"cpu": "3", "memory": "9000000Ki"}, {"memory": "9000000Ki"}),
    ],
)
def test_requests_never_exceed_the_limits(stated, requests, limits):
    gpu = {"amd.com/gpu": "1"}
    resources = Adopted(deployment(f"{{resources: {stated}}}")).server["resources"]
    assert resources == {"requests": requests | gpu, "limits": limits | gpu}


def test_placement_that_no_key_holds_is_patched_without_a_warning():
    zone = "{nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: Exists}]}]}"
    affinity = f"{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {zone}}}}}"
    adopted = Adopted(deployment(pod=f"{{affinity: {affinity}, tolerations: [{{operator: Exists}}]}}"))
    assert adopted.pod["affinity"] == data(affinity)
    assert {"operator": "Exists"} in adopted.pod["tolerations"]
    assert "placement-replaced" not in {finding.rule for finding in adopted.findings}


def test_variables_that_the_cluster_fills_in_stay_with_the_pod():
    env = """[{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: URL, value: "http://$(IP)"},
        {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: chat}}},
        {name: HF_TOKEN, valueFrom: {secretKeyRef: {name: hub, key: a, optional: true}}}]"""
    adopted = Adopted(deployment(f"{{env: {env}, args: [Qwen/Qwen3-8B, --api-key, $(KEY)]}}"))
    assert adopted.server["env"][-4:] == data(env)
    assert adopted.keys["secrets"] == {"api_key": {"name": "keys", "key": "chat"}}


def test_no_secret_is_copied_or_printed(cli):
    live = deployment(
        """{env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: DB_PASS, value: s3cr3t$(IP)}],
            readinessProbe: {httpGet: {port: http, httpHeaders: [{name: Authorization, value: Bearer s3cr3t}]}},
            lifecycle: {postStart: {exec: {command: [sh, -c, hf auth login --token s3cr3t]}}}}""",
        """{containers: [{name: proxy, image: a, args: [--client-secret, s3cr3t, --password=s3cr3t, --token, $(A)],
                          env: [{name: API_TOKEN, value: s3cr3t}, {name: EMPTY}]}],
            initContainers: [{name: fetch, image: a, command: [sh, -c, "curl https://me:s3cr3t@example.com"]}]}""",
        pod_metadata="""{annotations: {example.com/token: s3cr3t, copy: '{"apiVersion": "v1", "a": "s3cr3t"}'}}""",
    )
    text = yaml_text([live, service(annotations={"example.com/api-key": "s3cr3t"})])
    result = cli("import", "--gpu", "MI300X", stdin=text)
    assert result.exit_code == 0
    assert "s3cr3t" not in result.stdout + result.stderr
    assert "Create qwen-proxy, with the keys API_TOKEN, ARGS_2, ARGS_3." in result.stderr
    assert all(name in result.stderr for name in ("DB_PASS", "readinessProbe", "postStart", "example.com/token"))
    proxy = Adopted(text).pod["containers"][1]
    assert proxy["args"] == ["--client-secret", "$(ARGS_2)", "$(ARGS_3)", "--token", "$(A)"]
    assert list(named(proxy["env"])) == ["API_TOKEN", "EMPTY", "ARGS_2", "ARGS_3"]


def test_a_pod_is_joined_by_a_deployment_behind_its_service():
    pod = deployment(
        "{volumeMounts: [{name: kube-api-access-x, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}",
        "{nodeName: a, priority: 0, serviceAccountName: default, volumes: [{name: kube-api-access-x, projected: {}}]}",
        pod_metadata="{name: qwen, namespace: default, labels: {app: qwen, pod-template-hash: abc}}",
    )["spec"]["template"]
    adopted = Adopted({"apiVersion": "v1", "kind": "Pod", **pod}, SERVICE)
    assert adopted.keys | {"rollout": "surge"} == SHORT
    assert "Delete Pod qwen once the new pods are ready" in adopted.notes


def test_a_stateful_set_is_joined_too_unless_its_service_names_one_pod():
    claims = "{volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]}}]}"
    live = deployment("{volumeMounts: [{name: data, mountPath: /data}]}", spec=claims) | {"kind": "StatefulSet"}
    adopted = Adopted(live, SERVICE)
    assert (adopted.service["spec"], list(adopted.source_of("/data"))) == (SERVICE["spec"], ["ephemeral"])
    assert "no endpoints" not in adopted.notes
    first_pod = service("{selector: {statefulset.kubernetes.io/pod-name: qwen-0}}")
    assert "has no endpoints until a new pod is ready" in Adopted(live, first_pod).notes


def test_a_group_that_its_service_names_is_not_replaced_unannounced():
    leader = deployment("{args: [Qwen/Qwen3-8B, -pp, '2', --nnodes, '2']}")["spec"]["template"]
    live = DEPLOYMENT | {"kind": "LeaderWorkerSet", "spec": {"leaderWorkerTemplate": {"leaderTemplate": leader}}}
    adopted = Adopted(live, service("{selector: {app: qwen, leaderworkerset.sigs.k8s.io/name: qwen}}"))
    assert "apply leader-worker-set.yaml first" in adopted.notes
    assert "LeaderWorkerSet qwen-group, a new object" in adopted.notes


PATCH = data("""
    metadata: {annotations: {a: b}}
    spec:
      containers:
        - {name: vllm, livenessProbe: null, readinessProbe: {periodSeconds: 2}}
        - {name: gate, resources: {limits: {memory: 2Gi}}}
        - {name: exporter, image: a}""")


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        (GEMMA, {"gate": False}),
        (GEMMA, {"gate": True, "startup_timeout": 900, "port": 8080, "autoscale": "external"}),
        (GEMMA, {"security": {"profile": "restricted", "user": 7, "groups": [44]}, "server_labels": {"a": "b"}}),
        (GEMMA, {"security": {"profile": "vendor"}, "placement": {"match_device_id": False}}),
        (GEMMA, {"placement": {"gpu_resource": "amd.com/spx_nps1"}, "labels": {"a": "b"}}),
        (GEMMA, {"selector": {"app": "chat"}, "service": {"name": "front", "port": 80}}),
        (GEMMA, {"pod_patch": PATCH}),
        (GEMMA, data(SITE.read_text())["kubernetes"] | {"image_mirror": None}),
        (TWO_NODES, {"rollout": "surge", "replicas": 2, "security": {"profile": "vendor"}}),
    ],
)
def test_our_own_manifests_render_the_same_again(recipe, keys):
    plan = plan_of(recipe, kubernetes=keys, smoke=None)
    files = manifests(plan)
    adopted = Adopted(*(one for name, objects in files.items() if name != "probe-code.yaml" for one in objects))
    assert [adopted.workload, adopted.service] == [*files[workload_file(plan)], *files["service.yaml"]]
    assert {"pod_patch", "selector"} & adopted.keys.keys() == {"pod_patch", "selector"} & keys.keys()
    assert adopted.plan.env == plan.env


def test_a_released_manifest_needs_no_keys():
    folder = ROOT / "tests/released/09ac8fe/k8s/gemma4-mtp"
    adopted = Adopted("---\n".join((folder / name).read_text() for name in ("deployment.yaml", "service.yaml")))
    released = data((folder / "deployment.yaml").read_text())["spec"]["template"]["spec"]["containers"][0]
    assert (adopted.keys, adopted.server["args"]) == ({}, released["args"])


def fields_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from fields_in(item)


@settings(max_examples=40)
@given(st.data())
def test_no_misshapen_manifest_causes_a_traceback(draws):
    objects = deepcopy(FULL_OBJECTS)
    fields = list(fields_in(objects))
    holder, key = fields[draws.draw(st.integers(0, len(fields) - 1))]
    holder[key] = draws.draw(st.sampled_from([None, "", "x", 0, [], {}, ["x"], [{}], {"a": {}}, [[]]]))
    try:
        import_recipe(Source(Path("live.yaml"), "\n---\n".join(map(json.dumps, objects))), "MI300X")
    except SpecrecipeError as error:
        assert str(error)


def test_the_pods_keep_every_label_that_a_service_selects_by_and_gain_none_that_another_might():
    labels = {"app": "qwen", "app.kubernetes.io/component": "engine", "app.kubernetes.io/managed-by": "Helm"}
    adopted = Adopted(
        deployment(pod_metadata=json.dumps({"labels": labels})), service(json.dumps({"selector": labels}))
    )
    files = manifests(plan_from(adopted.text))
    server, job = (
        files[name][-1]["spec"]["template"]["metadata"]["labels"] for name in ("deployment.yaml", "smoke-job.yaml")
    )
    assert {key: value for key, value in server.items() if key != "specrecipe/revision"} == labels
    assert job["app.kubernetes.io/name"] != "vllm"


def test_a_live_budget_stays_the_only_one():
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "own"}}
    budget["spec"] = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "qwen"}}}
    with_it, without = (Adopted(deployment(spec="{replicas: 2}"), SERVICE, *more) for more in ([budget], []))
    assert ["disruption-budget.yaml" in manifests(plan_from(each.text)) for each in (with_it, without)] == [False, True]
    assert ["disruption_budget: false" in each.notes for each in (with_it, without)] == [False, True]


def test_a_port_that_the_cluster_supplies_is_taken_from_the_service():
    server = """
    args: [Qwen/Qwen3-8B, --port, $(PORT)]
    env: [{name: PORT, valueFrom: {configMapKeyRef: {name: a, key: b}}}]
    ports: [{name: metrics, containerPort: 9400}, {name: api, containerPort: 8080}]
    """
    assert Adopted(deployment(server), service("{ports: [{port: 80, targetPort: api}]}")).keys["port"] == 8080


def test_an_annotation_that_names_a_secret_is_kept_and_passwords_in_arguments_are_not():
    annotations = {"service.beta.kubernetes.io/oci-load-balancer-tls-secret": "tls-1"}
    sidecar = "{containers: [{name: exporter, image: 'a:1', args: [-password, correct-horse, -u, 'a:correct-horse']}]}"
    text = Adopted(deployment(pod=sidecar), service(annotations=annotations)).text
    assert ("tls-1" in text, "correct-horse" in text) == (True, False)


def test_the_servers_own_key_is_left_out_wherever_it_is_repeated():
    server = """
    args: [Qwen/Qwen3-8B, --api-key, $(BEARER)]
    env: [{name: BEARER, value: correct-horse}]
    readinessProbe: {httpGet: {path: /v1/models, port: 8000, httpHeaders: [{name: X-Own, value: correct-horse}]}}
    """
    sidecar = "{containers: [{name: b, image: 'b:1', args: [correct-horse, '--token $hf_token; echo done']}]}"
    adopted = Adopted(deployment(server, sidecar))
    assert "correct-horse" not in adopted.text + adopted.notes
    assert adopted.pod["containers"][1]["args"] == ["$(ARGS_1)", "--token $hf_token; echo done"]
