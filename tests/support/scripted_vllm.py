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

from specrecipe.verify.switching.scheduler import LENGTH_FIELD
from tests.support import scripted_wire as wire
from tests.support.script import Script
from tests.support.scripted_answers import Answer, writer_for
from tests.support.toy_model import prompt_ids

_TOO_MANY_LOGPROBS = "Requested sample logprobs of 5, which is greater than max allowed: 0"


class ScriptedVllm:
    def __init__(self, script):
        self.script = script
        self.url = None
        self.bodies, self.headers, self.scorings = [], [], []
        self.running = self.most_running = self.running_long = self.faults = self.scoring = self.most_scoring = 0
        self.cached = set()
        self.restart()

    def restart(self):
        self.started = time.time()
        self.counts = [Counter() for _ in range(self.script.engines)]

    def application(self):
        app = web.Application(middlewares=[self._admit], client_max_size=2**26)
        app.router.add_get("/health", self._health)
        app.router.add_get("/health_generate", self._health_generate)
        app.router.add_get("/version", self._version)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/completions", self._complete)
        return app

    @web.middleware
    async def _admit(self, request, handler):
        self.headers.append(dict(request.headers))
        key = self.script.api_key
        if key and request.path.startswith("/v1") and request.headers.get("Authorization") != f"Bearer {key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        if (request.content_length or 0) > self.script.largest_body:
            return web.Response(status=413, text="<html><h1>413 Request Entity Too Large</h1></html>")
        return await handler(request)

    async def _health(self, _):
        return web.Response(status=self.script.health)

    async def _health_generate(self, _):
        return web.Response(status=503 if self.script.fault == "hang" and self.running else self.script.health)

    async def _version(self, _):
        return web.json_response({"version": self.script.version})

    async def _models(self, _):
        return web.json_response(wire.models(self.script))

    async def _metrics(self, _):
        return web.Response(text=wire.metrics(self.script, self.counts, self.started))

    async def _chat(self, request):
        body, script = await request.json(), self.script
        self.bodies.append(body)
        if script.switches and LENGTH_FIELD in body.get("vllm_xargs", {}):
            script.schedule = [[1, 1, body["vllm_xargs"][LENGTH_FIELD]]]
        ids = prompt_ids(body["messages"])
        fault, is_long = self._fault_now(len(ids)), len(ids) >= script.long_prompt_tokens
        if max(len(ids), body.get("max_tokens") or body["max_completion_tokens"]) > script.max_model_len:
            return wire.refusal(400, f"This model's maximum context length is {script.max_model_len} tokens.")
        if refused := [name for name in script.refuses_fields if body.get(name)]:
            return wire.refusal(400, f"{refused[0]} is not supported.")
        if isinstance(fault, int):
            return wire.refusal(fault, f"Scripted refusal of {request.headers.get('Authorization')}.")
        if fault == "restart":
            self.restart()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        stream = wire.Stream(response, Answer(script, body, ids, len(self.bodies)))
        self.running += 1
        self.running_long += is_long
        self.most_running = max(self.most_running, self.running)
        try:
            await response.prepare(request)
            if self._refuses(body.get("top_logprobs")):
                await stream.fail(400, _TOO_MANY_LOGPROBS)
            else:
                await self._generate(stream, request, fault)
        except ConnectionError:
            pass
        finally:
            self.running -= 1
            self.running_long -= is_long
        return response

    def _refuses(self, logprobs):
        return (logprobs or 0) > (0 if self.script.refuses_logprobs else 20)

    async def _complete(self, request):
        body, script = await request.json(), self.script
        self.scorings.append(body)
        ids, whole = body["prompt"], "prompt_logprobs" in body
        if isinstance(script.scoring, int):
            return wire.refusal(script.scoring, "Scripted refusal.")
        if self._refuses(body.get("logprobs") or body.get("prompt_logprobs")):
            return wire.refusal(400, _TOO_MANY_LOGPROBS)
        if len(ids) + body["max_tokens"] > script.max_model_len or (whole and script.scoring == "one-token"):
            return wire.refusal(400, "This prompt cannot be scored.")
        if whole and len(ids) > script.dies_scoring_over:
            script.health = 503
            return wire.refusal(500, "EngineCore encountered an issue.")
        self.scoring += 1
        self.most_scoring = max(self.most_scoring, self.scoring)
        await asyncio.sleep(0)
        self.scoring -= 1
        self.counts[0].update(prompt_tokens=len(ids), generation_tokens=body["max_tokens"])
        answer = Answer(dataclasses.replace(script, spoilt_share=0, noise=0), body, ids, len(self.scorings))
        writer, shift = writer_for(script, ids), script.scoring == "shifted"
        scored = [(each, {each: 0.0}) for each in writer.prompt] if whole else []
        scored += [(each, writer.distribution(at + shift)) for at, each in enumerate(writer.answer if whole else ())]
        return wire.completion(body, [answer.next_token() for _ in range(body["max_tokens"])], scored)

    def _fault_now(self, prompt_tokens):
        script = self.script
        due = len(self.bodies) > script.fault_after and self.faults != script.fault_times
        is_long = prompt_tokens >= script.long_prompt_tokens
        is_mixed = self.running > self.running_long if is_long else self.running_long
        if not due or (script.fault_on_long_prompts and not is_long):
            return None
        if script.fault_in_mixed_batches and not is_mixed:
            return None
        self.faults += script.fault is not None
        return script.fault

    def _look_in_cache(self, counts, answer):
        ids = answer.writer.prompt
        key = answer.body.get("cache_salt"), tuple(ids)
        if self.script.prefix_cache != "off":
            answer.hit_the_cache = key in self.cached and self.script.prefix_cache == "on"
            counts.update(queries=len(ids), hits=answer.hit_the_cache * (len(ids) - 1) // wire.BLOCK * wire.BLOCK)
            self.cached.add(key)

    async def _generate(self, stream, request, fault):
        script, answer, number = self.script, stream.answer, stream.answer.number
        chance = random.Random(json.dumps(stream.body["messages"]))
        pace = max(chance.gauss(1, script.spread), 0.1)
        counts = self.counts[number % script.engines]
        counts.update(prompt_tokens=stream.prompt_tokens, generation_tokens=script.other_traffic)
        self._look_in_cache(counts, answer)
        if script.spoilt_from_running or script.acceptance_when_batched is not None:
            await self._let_the_batch_gather(script.spoilt_from_running or 2)
        due = time.monotonic()
        await stream.open()
        while stream.sent < answer.length:
            if stream.sent and fault not in (None, "restart", "no-usage"):
                return await self._misbehave(fault, stream, request)
            length = self._length_now(stream.sent)
            per_draft = script.seconds_per_draft + script.seconds_per_batched_draft * self.running
            due += pace * (script.step_seconds + per_draft * length)
            await asyncio.sleep(due - time.monotonic())
            acceptance = self._acceptance_now(number, stream.prompt_tokens)
            accepted = len(list(itertools.takewhile(bool, (chance.random() < acceptance for _ in range(length)))))
            if length:
                stream.steps.append((length, accepted))
                counts.update(drafts=1, draft_tokens=length, verified_tokens=length, accepted_tokens=accepted)
                counts.update(range(accepted))
            step = [answer.next_token(self.running) for _ in range(min(accepted + 1, answer.length - stream.sent))]
            counts.update(generation_tokens=len(step))
            answer.length = stream.sent + len(step) if answer.stop_string else answer.length
            await stream.step(step, last=stream.sent + len(step) == answer.length, usage=fault != "no-usage")
        return await stream.close(usage=fault != "no-usage")

    async def _let_the_batch_gather(self, size):
        """A step takes no time here, so on a busy machine one answer could end before the next request arrives."""
        quiet = 0
        while self.running < size and quiet < 10:
            arrived = len(self.bodies)
            await asyncio.sleep(0.002)
            quiet = quiet + 1 if len(self.bodies) == arrived else 0

    def _length_now(self, sent):
        script = self.script
        drafts = self.running <= script.drafts_up_to_running and len(self.bodies) <= script.drafts_up_to_request
        rows = [length for first, _, length in script.schedule if first <= -(-self.running // script.batches)]
        return min([script.proposal_length, *rows[-1:]]) if drafts and 0 < sent <= script.drafts_up_to_token else 0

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
            await stream.fail(500, "EngineCore encountered an issue.")
        elif fault == "abort":
            await stream.step([], last=True, reason="abort")
            await stream.close()
        elif fault == "junk":
            await stream.response.write(b"data: <html>\n\n")
        while fault in ("hang", "keepalive"):
            await asyncio.sleep(0.02)
            if fault == "keepalive":
                await stream.response.write(b": keep-alive\n\n")


def balancer_over(*scripts):
    """An application whose replicas take turns, each path by itself."""
    replicas, balancer = [ScriptedVllm(script) for script in scripts], ScriptedVllm(scripts[0])
    for name in ("_metrics", "_chat", "_complete"):
        handlers = itertools.cycle([getattr(replica, name) for replica in replicas])

        async def forward(request, handlers=handlers) -> web.StreamResponse:
            return await next(handlers)(request)

        setattr(balancer, name, forward)
    return balancer.application()


@contextmanager
def serve(script=None, **fields):
    """A server on a free loopback port, in a thread."""
    server = ScriptedVllm(script or Script(**fields))
    with serve_application(server.application()) as server.url:
        yield server


@contextmanager
def serve_application(application, tls=None):
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.01, handler_cancellation=True)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener, backlog=1024, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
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
        "switches": "--scheduler-cls" in argv,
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
