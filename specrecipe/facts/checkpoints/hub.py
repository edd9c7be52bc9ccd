"""Read a checkpoint's config and safetensors headers from the hub, without its weights."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from huggingface_hub import HfApi, errors, get_session, hf_hub_url
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, httpx  # type: ignore[attr-defined]

from specrecipe.base.errors import NoVerdictError, SpecrecipeError
from specrecipe.facts.checkpoints.checkpoint import Checkpoint
from specrecipe.facts.checkpoints.digest import digest
from specrecipe.facts.checkpoints.json_file import parse_object
from specrecipe.facts.checkpoints.tensors import INDEX, Tensor, files_by_tensor, weight_files

_TIMEOUT_SECONDS = 30
_PARALLEL_READS = 8
_LOG_IN = "set HF_TOKEN or run `hf auth login`"


class NotOnHubError(SpecrecipeError):
    """The hub shows no such repository or revision, as opposed to one that it will not let us read."""


class HubRefusalError(SpecrecipeError):
    """The endpoint did not even say whether the repository exists."""


def fetch(model: str, revision: str | None = None) -> Checkpoint:
    """Read the facts at the commit that `revision` points to, or at the head of the default branch without one."""
    api = HfApi()
    exists = False
    try:
        info = api.model_info(model, revision=revision, timeout=_TIMEOUT_SECONDS)
        if not info.sha:
            raise ValueError("the answer names no commit")
        exists = True
        return _fetch(api, model, info.sha, [file.rfilename for file in info.siblings or ()])
    except (OSError, ValueError, TypeError, httpx.HTTPError, errors.SafetensorsParsingError) as error:
        explained = _explained(error, model, revision, api.endpoint)
        if type(explained) is SpecrecipeError and not (exists or isinstance(error, errors.GatedRepoError)):
            explained = HubRefusalError(explained.message, explained.remedy)
        raise explained from error


def _fetch(api: HfApi, model: str, commit: str, names: list[str]) -> Checkpoint:
    config = _read_json(api, model, commit, "config.json")
    index = _read_json(api, model, commit, INDEX) if INDEX in names else {}

    def read_header(file: str) -> dict[str, Tensor]:
        header = api.parse_safetensors_file_metadata(model, file, revision=commit, timeout=_TIMEOUT_SECONDS)
        return {
            name: Tensor(tuple(tensor.shape), tensor.data_offsets[1] - tensor.data_offsets[0])
            for name, tensor in header.tensors.items()
        }

    tensors: dict[str, Tensor] = {}
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        for header in pool.map(read_header, weight_files(files_by_tensor(index), names)):
            tensors |= header
    return digest(model, "hub", config, tensors)._replace(revision=commit)


def _read_json(api: HfApi, model: str, commit: str, name: str) -> dict[str, Any]:
    """Avoids `hf_hub_download`, which retries for minutes and leaves part of the model in the cache."""
    url = hf_hub_url(model, name, revision=commit, endpoint=api.endpoint)
    response = get_session().get(url, headers=build_hf_headers(), timeout=_TIMEOUT_SECONDS, follow_redirects=True)
    hf_raise_for_status(response)
    try:
        return parse_object(response.content)
    except ValueError as error:
        raise ValueError(f"{name} is not valid: {error}") from None


def _explained(error: Exception, model: str, revision: str | None, hub: str) -> SpecrecipeError:
    if isinstance(error, errors.HfHubHTTPError):
        return _refusal(error, model, revision, hub)
    if isinstance(error, errors.HFValidationError):
        return NotOnHubError(f"{model} is not a hub id.", "Write OWNER/NAME, or start a folder's path with ./ or /.")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return NoVerdictError(f"{model} cannot be read while HF_HUB_OFFLINE is set.", "Unset it for this command.")
    if isinstance(error, OSError | httpx.HTTPError):
        return NoVerdictError(
            f"Cannot reach the hub to read {model}: {str(error) or type(error).__name__}.",
            "Check the network, HTTPS_PROXY and HF_ENDPOINT, then try again.",
        )
    return SpecrecipeError(
        f"{model} cannot be read: {error}.",
        "Check its files on the hub, and that HF_ENDPOINT, if set, names a hub.",
    )


def _refusal(error: errors.HfHubHTTPError, model: str, revision: str | None, hub: str) -> SpecrecipeError:
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return SpecrecipeError(f"{model} is gated.", f"Accept its terms at {hub}/{model}, then {_LOG_IN}.")
    if isinstance(error, errors.RevisionNotFoundError):
        return NotOnHubError(
            f"{model} has no revision {revision or 'main'}.",
            "Name one of its branches, tags or commits as the revision.",
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return SpecrecipeError(
            f"{model} has no {error.response.url.path.rpartition('/')[2]}.",
            "Name a whole checkpoint in the Hugging Face format.",
        )
    if isinstance(error, errors.RepositoryNotFoundError) or status == 404:
        return NotOnHubError(
            f"{model} is not on the hub, or is private.",
            f"Check the spelling. For a private repository, {_LOG_IN}.",
        )
    if status in (401, 403):
        return SpecrecipeError(
            f"The hub refused access to {model} (HTTP {status}).",
            f"Get a token with read access to it, then {_LOG_IN}.",
        )
    return NoVerdictError(f"The hub answered HTTP {status} for {model}.", "Try again later.")
