"""What a real vLLM says of the drafts of single requests, to hold its counters against."""

import json
import urllib.request

from tests.lab.direct_http import open_directly


def completion(server, prompt, **fields):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {server.api_key}"}
    body = json.dumps({"prompt": prompt, "temperature": 0, "ignore_eos": True, **fields}).encode()
    with open_directly(urllib.request.Request(f"{server.url}/v1/completions", body, headers), timeout=600) as response:
        return json.load(response)


def drafting_of(answer):
    return answer["metrics"]["speculative_decoding"]


def save_metrics(server, path):
    with open_directly(f"{server.url}/metrics", timeout=60) as response:
        path.write_bytes(response.read())
    return path
