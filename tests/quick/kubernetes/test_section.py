from tests.support.recipes import MINIMAL

MISTAKES = """
kubernetes:
  namespace: My_Team
  replicas: 0
  rollout: recreate
  startup_timeout: 999999
  labels: {app.kubernetes.io/name: mine, owner: a/b, "bad key": x}
  image_mirror: https://mirror.example.com
  secrets:
    hub_token: hf_abcdefghijklmnopqrstuvwxyz
    api_key: {key: token}
  cache: model-cache
  volumes:
    over: {claim: a, path: /dev}
    relative: {claim: a, path: models, sub_path: ../up}
  placement:
    gpu_resource: gpu
    tolerations: [{key: a, operator: Exists, value: b}, {key: a, effect: Never}]
  resources: {cpu: 0, memory: 64, shared_memory: 8GB}
  security: {profile: privileged, user: 0, groups: [render]}
  network_policy: {allow: [{}]}
  alerts: {runbook_url: "https://wiki/{{ x }}"}
"""


def test_every_mistake_is_worded_for_the_user(cli, write_recipe, tmp_path, snapshot):
    result = cli("lint", write_recipe(MINIMAL + MISTAKES), "--format", "github")
    assert result.exit_code == 1
    assert "hf_abc" not in result.output
    assert [line.rpartition("::")[2] for line in result.stdout.splitlines()] == snapshot


def test_a_rate_is_not_taken_for_a_length(cli, write_recipe):
    alerts = "kubernetes: {alerts: {min_accepted_length: 0.6}}"
    assert "accepted length is never below 1" in cli("lint", write_recipe(MINIMAL + alerts)).stdout


def test_two_volumes_cannot_share_a_path(cli, write_recipe):
    volumes = "kubernetes: {volumes: {a: {claim: a, path: /models}, b: {claim: b, path: /models/}}}"
    assert "is taken by the volume a" in cli("lint", write_recipe(MINIMAL + volumes)).stdout
