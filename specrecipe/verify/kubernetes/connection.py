"""Finds the cluster and the credentials, in the order that kubectl does."""

import os
import ssl
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client
from kubernetes import config as untyped_config
from urllib3.util import create_urllib3_context

from specrecipe.base.errors import UsageError

config: Any = untyped_config

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REMEDY = "Name a working kubeconfig with --kubeconfig, and one of its contexts with --context."


def connect(kubeconfig: Path | None, context: str | None) -> tuple[client.ApiClient, str]:
    """A new API client, and the namespace that its credentials default to."""
    files = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    settings = client.Configuration()
    settings.retries = 0
    try:
        if any(Path(file).expanduser().is_file() for file in files.split(os.pathsep)):
            namespace = _load_kubeconfig(files, context, settings)
        elif not (kubeconfig or context) and _OWN_NAMESPACE.exists():
            config.load_incluster_config(settings)
            namespace = _OWN_NAMESPACE.read_text().strip()
        else:
            raise UsageError(f"There is no kubeconfig at {files}.", _REMEDY)
        return _client(settings), namespace
    except yaml.YAMLError:
        # The parser's own message quotes the file, which holds credentials.
        raise UsageError(f"The kubeconfig {files} is not valid YAML.", _REMEDY) from None
    except (config.ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        raise UsageError(f"The kubeconfig {files} cannot be used: {error}", _REMEDY) from None


def _client(settings: client.Configuration) -> client.ApiClient:
    """The library takes a TLS context for a proxy, but has no setting for the cluster's."""
    if settings.proxy:
        settings.proxy_ssl_context = _tls_context(settings)
    api = client.ApiClient(settings)
    api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = _tls_context(settings)
    return api


def _tls_context(settings: client.Configuration) -> ssl.SSLContext:
    """Verifies the chain and the host name as kubectl does. urllib3 adds the client's certificate."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if settings.verify_ssl else ssl.CERT_NONE)
    # Python 3.13's strict mode demands key identifiers, which the certificates of older clusters lack.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # The kubeconfig's certificate authority need not be a root CA.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if settings.ssl_ca_cert:
        context.load_verify_locations(settings.ssl_ca_cert)
    else:
        context.load_default_certs()
    return context


def _load_kubeconfig(files: str, context: str | None, settings: client.Configuration) -> str:
    merged = config.kube_config.KubeConfigMerger(files).config
    if merged is None:
        raise ValueError("it is empty.")
    names = [entry["name"] for entry in merged["contexts"]] if merged.safe_get("contexts") else []
    if (context or merged.safe_get("current-context")) not in names:
        problem = f"has no context {context!r}" if context else "has no current context"
        remedy = f"Choose with --context: {', '.join(names)}." if names else _REMEDY
        raise UsageError(f"The kubeconfig {files} {problem}.", remedy)
    loader = config.kube_config.KubeConfigLoader(merged, context, config_base_path=None)
    loader.load_and_set(settings)
    return str(loader.current_context["context"].get("namespace") or "default")
