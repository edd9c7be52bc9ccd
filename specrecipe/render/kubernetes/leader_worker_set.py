"""The LeaderWorkerSet, for a server that spans nodes."""

from specrecipe.plan import Plan
from specrecipe.render.kubernetes.deployment import replicas, rolling_update
from specrecipe.render.kubernetes.metadata import Object, derived_name, new_object
from specrecipe.render.kubernetes.server_template import server_template

API_VERSION = "leaderworkerset.x-k8s.io/v1"
KIND = "LeaderWorkerSet"


def leader_worker_set(plan: Plan) -> Object:
    # Its controller makes a Service of the same name, and StatefulSets that add an index and a hash to it.
    name = derived_name(plan.name, "group", limit=48)
    spec = {
        **replicas(plan),
        # The leader cannot become ready until its workers have joined.
        "startupPolicy": "LeaderCreated",
        "rolloutStrategy": {"type": "RollingUpdate", "rollingUpdateConfiguration": rolling_update(plan)},
        "leaderWorkerTemplate": {
            "size": plan.hardware.nodes,
            "restartPolicy": "RecreateGroupOnPodRestart",
            "leaderTemplate": server_template(plan),
            "workerTemplate": server_template(plan, worker=True),
        },
    }
    return new_object(plan, API_VERSION, KIND, name) | {"spec": spec}
