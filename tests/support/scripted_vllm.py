"""A fast stand-in for vLLM's HTTP server, for faults and speed. tests/real holds its replies to real vLLM's."""

import argparse
import asyncio
import dataclasses
import itertools
import json
import os
import random
import shlex
import socket
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web

from tests.support import scripted_wire as wire
from tests.support.scripted_text import answer_tokens


@dataclasses.dataclass
class Script:
    """What the server does. Fields may be changed while it runs."""

    model: str = "org/target"
    served_name: str | None = None
    version: str = "0.35.0"
    max_model_len: int = 4096
    proposal_length: int = 3  # 0 turns speculation off
    schedule: list = dataclasses.field(default_factory=list)
    per_request_statistics: bool = True
    counters: bool = True
    engines: int = 1
    api_key: str | None = None

    # The chance that a draft is accepted, given that the one before it was.
    acceptance: float = 0.8
    acceptance_when_batched: float | None = None
    acceptance_after: tuple[int, float] | None = None  # (requests, acceptance from then on)
    acceptance_by_request: dict = dataclasses.field(default_factory=dict)  # by the request's number, from 1
    long_prompt_tokens: int = 1000
    acceptance_on_long_prompts: float | None = None

    # A step takes step_seconds + seconds_per_draft * length, scaled for each request by 1 ± spread.
    step_seconds: float = 0.0
    seconds_per_draft: float = 0.0
    seconds_per_batched_draft: float = 0.0  # added to seconds_per_draft for each running request
    spread: float = 0.0

    # sound, near-tie, corrupt, drifted, empty, looping, garbled or ignorant; and content, reasoning or tool_calls.
    output: str = "sound"
    channel: str = "content"

    # An HTTP status, or cut, error, abort, junk, hang, keepalive, no-usage, restart or exit.
    fault: int | str | None = None
    fault_after: int = 0
    fault_times: int | None = None
    fault_on_long_prompts: bool = False
    refuses_logprobs: bool = False
    health: int = 200
    other_traffic: int = 0  # tokens that other clients are given for each request
    launch_error: str | None = None


class ScriptedVllm:
    def __init__(self, script):
        self.script = script
        self.url = None
        self.bodies, self.headers = [], []
        self.running = self.faults = 0
        self.restart()

    def restart(self):
        self.started = time.time()
        self.counts = [Counter() for _ in range(self.script.engines)]

    def application(self):
        app = web.Application(middlewares=[self._authenticate], client_max_size=2**26)
        app.router.add_get("/health", self._health)
        app.router.add_get("/version", self._version)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_post("/v1/chat/completions", self._chat)
        return app

    @web.middleware
    async def _authenticate(self, request, handler):
        self.headers.append(dict(request.headers))
        key = self.script.api_key
        if key and request.path.startswith("/v1") and request.headers.get("Authorization") != f"Bearer {key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        return await handler(request)

    async def _health(self, _):
        return web.Response(status=self.script.health)

    async def _version(self, _):
        return web.json_response({"version": self.script.version})

    async def _models(self, _):
        return web.json_response(wire.models(self.script))

    async def _metrics(self, _):
        return web.Response(text=wire.metrics(self.script, self.counts, self.started))

    async def _chat(self, request):
        body = await request.json()
        self.bodies.append(body)
        prompt_tokens = 10 + len(json.dumps(body["messages"]).split())
        limit = body.get("max_tokens") or body["max_completion_tokens"]
        fault = self._fault_now(prompt_tokens)
        if max(prompt_tokens, limit) > self.script.max_model_len:
            return wire.refusal(400, f"This model's maximum context length is {self.script.max_model_len} tokens.")
        if body.get("logprobs") and self.script.refuses_logprobs:
            return wire.refusal(400, "Requested sample logprobs of 5, which is greater than max allowed: 0")
        if isinstance(fault, int):
            return wire.refusal(fault, f"Scripted refusal of {request.headers.get('Authorization')}.")
        if fault == "restart":
            self.restart()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        self.running += 1
        try:
            await response.prepare(request)
            stream = wire.Stream(response, self.script, body, prompt_tokens)
            await self._generate(stream, answer_tokens(self.script, body["messages"], limit), request, fault)
        except ConnectionError:
            pass
        finally:
            self.running -= 1
        return response

    def _fault_now(self, prompt_tokens):
        script = self.script
        due = len(self.bodies) > script.fault_after and self.faults != script.fault_times
        if not due or (script.fault_on_long_prompts and prompt_tokens < script.long_prompt_tokens):
            return None
        self.faults += script.fault is not None
        return script.fault

    async def _generate(self, stream, tokens, request, fault):
        script, number = self.script, len(self.bodies)
        chance = random.Random(json.dumps(stream.body["messages"]))
        pace = max(chance.gauss(1, script.spread), 0.1)
        counts = self.counts[number % script.engines]
        counts.update(prompt_tokens=stream.prompt_tokens, generation_tokens=script.other_traffic)
        due = time.monotonic()
        await stream.open()
        while stream.sent < len(tokens):
            if stream.sent and fault not in (None, "restart", "no-usage"):
                return await self._misbehave(fault, stream, request)
            length = self._length_now() if stream.sent else 0
            per_draft = script.seconds_per_draft + script.seconds_per_batched_draft * self.running
            due += pace * (script.step_seconds + per_draft * length)
            await asyncio.sleep(due - time.monotonic())
            acceptance = self._acceptance_now(number, stream.prompt_tokens)
            accepted = len(list(itertools.takewhile(bool, (chance.random() < acceptance for _ in range(length)))))
            if length:
                stream.steps.append((length, accepted))
                counts.update(drafts=1, draft_tokens=length, accepted_tokens=accepted)
                counts.update(range(accepted))
            step = tokens[stream.sent : stream.sent + accepted + 1]
            counts.update(generation_tokens=len(step))
            await stream.step(step, last=stream.sent + len(step) == len(tokens), usage=fault != "no-usage")
        return await stream.close(usage=fault != "no-usage")

    def _length_now(self):
        rows = [length for first, _, length in self.script.schedule if first <= self.running]
        return min([self.script.proposal_length, *rows[-1:]])

    def _acceptance_now(self, number, prompt_tokens):
        script = self.script
        if script.acceptance_on_long_prompts is not None and prompt_tokens >= script.long_prompt_tokens:
            return script.acceptance_on_long_prompts
        if script.acceptance_when_batched is not None and self.running > 1:
            return script.acceptance_when_batched
        if script.acceptance_after and number > script.acceptance_after[0]:
            return script.acceptance_after[1]
        return script.acceptance_by_request.get(number, script.acceptance)

    async def _misbehave(self, fault, stream, request):
        if fault == "exit":
            print("RuntimeError: HIP error: an illegal memory access was encountered", flush=True)
            os._exit(1)
        elif fault == "cut":
            request.transport.abort()
        elif fault == "error":
            await stream.send(wire.error_body(500, "EngineCore encountered an issue."))
            await stream.response.write(b"data: [DONE]\n\n")
        elif fault == "abort":
            await stream.step([], last=True, reason="abort")
            await stream.close()
        elif fault == "junk":
            await stream.response.write(b"data: <html>\n\n")
        while fault in ("hang", "keepalive"):
            await asyncio.sleep(0.02)
            if fault == "keepalive":
                await stream.response.write(b": keep-alive\n\n")


@contextmanager
def serve(script=None, **fields):
    """A server on a free loopback port, in a thread."""
    server = ScriptedVllm(script or Script(**fields))
    with serve_application(server.application()) as server.url:
        yield server


@contextmanager
def serve_application(application):
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener, backlog=1024).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def install_fake_vllm(folder, script=None, when=None):
    """Write a `vllm` executable into `folder`, which is returned for PATH.

    The model, context and speculation come from its arguments. `when` maps a method ("none" too), a drafter or a
    proposal length to fields that then change. Each launch adds a line of JSON to launches.jsonl beside it.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "script.json").write_text(json.dumps([dataclasses.asdict(script or Script()), when or {}]))
    root, python, here = map(shlex.quote, (str(Path(__file__).parents[2]), sys.executable, str(folder)))
    command = f'PYTHONPATH={root} exec {python} -m tests.support.scripted_vllm {here} "$@"'
    (folder / "vllm").write_text(f"#!/bin/sh\n{command}\n")
    (folder / "vllm").chmod(0o755)
    return folder


def launches(folder):
    """The `argv` and `pid` of each launch of a fake `vllm`."""
    path = Path(folder) / "launches.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _main(folder, argv):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("port", "served-model-name", "max-model-len", "speculative-config", "per-request-spec-decode-metrics"):
        parser.add_argument(f"--{flag}")
    options, _ = parser.parse_known_args(argv[2:])
    with (folder / "launches.jsonl").open("a") as log:
        print(json.dumps({"argv": argv, "pid": os.getpid()}), file=log)
    fields, when = json.loads((folder / "script.json").read_text())
    config = json.loads(options.speculative_config or '{"method": "none", "num_speculative_tokens": 0}')
    fields |= {
        "model": argv[1],
        "served_name": options.served_model_name,
        "max_model_len": int(options.max_model_len or fields["max_model_len"]),
        "proposal_length": config["num_speculative_tokens"],
        "schedule": config.get("num_speculative_tokens_per_batch_size", []),
        "per_request_statistics": bool(options.per_request_spec_decode_metrics),
        "api_key": os.environ.get("VLLM_API_KEY"),
    }
    for key in ("method", "model", "num_speculative_tokens"):
        fields |= when.get(str(config.get(key)), {})
    script = Script(**fields)
    print(f"INFO Loading {script.model}", flush=True)
    if script.launch_error:
        sys.exit(script.launch_error)
    if "--headless" in argv:
        threading.Event().wait()
    web.run_app(ScriptedVllm(script).application(), host="127.0.0.1", port=int(options.port), shutdown_timeout=0.1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2:])
