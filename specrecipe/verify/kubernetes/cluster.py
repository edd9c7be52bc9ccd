"""The few calls that a trial makes to the API server. Objects go in and out as plain data."""

import json
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from kubernetes import client
from urllib3.exceptions import HTTPError

from specrecipe.base.errors import NoVerdictError
from specrecipe.render.kubernetes.metadata import Object

_TIMEOUT_SECONDS = 30
RBAC_REMEDY = "Ask for the permissions in k8s/rbac/launcher.yaml of specrecipe's repository."


class UnreachableError(NoVerdictError):
    """The API server gave no answer, which may be temporary."""


class RefusedError(NoVerdictError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"The cluster refused: {message}", _remedy_for(status, message))
        self.status = status


class Cluster:
    """One namespace of a cluster."""

    def __init__(self, api: client.ApiClient, namespace: str) -> None:
        self.namespace = namespace
        self.address = api.configuration.host
        self._api = api
        self._core = client.CoreV1Api(api)

    def create(self, body: Object, *, dry_run: bool = False) -> Object:
        options = {"dry_run": "All"} if dry_run else {}
        return self._json(self._method("create", body["kind"]), self.namespace, body, **options)

    def read(self, kind: str, name: str) -> Object | None:
        return self._if_found(self._method("read", kind), name, self.namespace)

    def delete(self, found: Object) -> None:
        """Delete this very object, and never a later one of the same name."""
        name, uid = found["metadata"]["name"], found["metadata"]["uid"]
        options = client.V1DeleteOptions(preconditions=client.V1Preconditions(uid=uid))
        self._if_found(self._method("delete", found["kind"]), name, self.namespace, body=options)

    def log(self, pod: str, container: str, last_lines: int | None = None) -> str:
        """The API server will not choose a container once a webhook has added a sidecar."""
        options = {"tail_lines": last_lines} if last_lines else {}
        text = self._call(self._core.read_namespaced_pod_log, pod, self.namespace, container=container, **options)
        return text.decode(errors="replace")

    def events_about(self, pod: Object) -> list[Object]:
        fields = f"involvedObject.uid={pod['metadata']['uid']}"
        events = self._json(self._core.list_namespaced_event, self.namespace, field_selector=fields)
        return list(events["items"])

    def nodes(self) -> list[Object]:
        return list(self._json(self._core.list_node)["items"])

    def serves(self, api_version: str, kind: str) -> bool:
        discover = client.CustomObjectsApi(self._api).get_api_resources
        served = self._if_found(discover, *api_version.split("/")) or {"resources": []}
        return any(resource["kind"] == kind for resource in served["resources"])

    def allows(self, verb: str, resource: str, group: str = "") -> bool:
        name, _, part = resource.partition("/")
        action = {"verb": verb, "group": group, "resource": name, "subresource": part}
        review = {"spec": {"resourceAttributes": action | {"namespace": self.namespace}}}
        ask = client.AuthorizationV1Api(self._api).create_self_subject_access_review
        return bool(self._json(ask, review)["status"]["allowed"])

    def _method(self, verb: str, kind: str) -> Any:
        group, noun = {
            "Pod": (self._core, "pod"),
            "ConfigMap": (self._core, "config_map"),
            "Secret": (self._core, "secret"),
            "PersistentVolumeClaim": (self._core, "persistent_volume_claim"),
            "NetworkPolicy": (client.NetworkingV1Api(self._api), "network_policy"),
        }[kind]
        return getattr(group, f"{verb}_namespaced_{noun}")

    def _if_found(self, method: Callable[..., Any], *args: Any, **options: Any) -> Object | None:
        try:
            return self._json(method, *args, **options)
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def _json(self, method: Callable[..., Any], *args: Any, **options: Any) -> Object:
        try:
            return dict(json.loads(self._call(method, *args, **options)))
        except ValueError:
            raise self._unreachable("its answer is not from Kubernetes") from None

    def _call(self, method: Callable[..., Any], *args: Any, **options: Any) -> bytes:
        options |= {"_preload_content": False, "_request_timeout": _TIMEOUT_SECONDS}
        try:
            return bytes(method(*args, **options).data)
        except HTTPError as error:
            raise self._unreachable(str(getattr(error, "reason", error))) from None
        except client.ApiException as error:
            status, message = error.status or 0, _message_of(error)
            if status in range(400, 500) and status != HTTPStatus.TOO_MANY_REQUESTS:
                raise RefusedError(status, message) from None
            raise self._unreachable(message) from None

    def _unreachable(self, reason: str) -> UnreachableError:
        return UnreachableError(
            f"The cluster at {self.address} is out of reach: {reason}",
            "Check that `kubectl get pods` works with the same kubeconfig and context.",
        )


def _message_of(error: client.ApiException) -> str:
    try:
        return str(json.loads(error.body or "")["message"])
    except (ValueError, KeyError, TypeError):
        return str(error.reason)


def _remedy_for(status: int, message: str) -> str:
    if "violates PodSecurity" in message:
        return "Set kubernetes.security.profile to the level that the namespace enforces."
    if "quota" in message:
        return "Fit kubernetes.resources to the namespace's quota, or use another --namespace."
    if status == HTTPStatus.UNAUTHORIZED:
        return "Log in to the cluster again, or choose other credentials with --context."
    if status == HTTPStatus.NOT_FOUND and message.startswith("namespaces"):
        return "Create the namespace, or choose another with --namespace."
    if status == HTTPStatus.FORBIDDEN and " cannot " in message:
        return RBAC_REMEDY
    return "Change the recipe's kubernetes section to what the cluster allows."
