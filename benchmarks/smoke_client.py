"""The smoke test's client against `vllm bench serve`, on one core each, at 256 streams of a paced local server.

    python benchmarks/smoke_client.py

It needs two cores and the vLLM lab of the tests. CPU for each token is the slope between a short and a long run,
which leaves out start-up, where `vllm bench serve` spends many seconds on imports.
"""

import asyncio
import json
import multiprocessing
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web

sys.path.insert(0, str(Path(__file__).parents[1]))

from specrecipe.base.result import read_result
from tests.lab.vllm import install
from tests.support.script import Script
from tests.support.scripted_vllm import ScriptedVllm
from tests.support.vllm_bench import bench_command

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STREAMS, OFFERED, TOKENS = 256, 20_000, 512
SHORT, LONG = 1, 3
WORDS = [f" {word}" for word in ("rain", "falls", "on", "the", "green", "hills", "today")]


def event(choices, tokens=None, **more):
    chunk = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
    usage = {"prompt_tokens": 9, "total_tokens": 9 + tokens, "completion_tokens": tokens} if tokens else None
    return f"data: {json.dumps(chunk | {'choices': choices, 'usage': usage} | more)}\n\n".encode()


def token_event(number, counted, with_ids, last):
    delta = {"content": WORDS[number % len(WORDS)]}
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": "length" if last else None}
    prompt = {"prompt_token_ids": [1000] * 9} if with_ids and number == 1 else {}
    return event([choice | {"token_ids": [1000 + number] if with_ids else None}], number if counted else None, **prompt)


class PacedServer(ScriptedVllm):
    """One token a chunk, the hardest case for a client. One clock writes prepared bytes, to keep the server cheap."""

    def __init__(self):
        super().__init__(Script(model=MODEL, proposal_length=0, counters=False))
        self.streams, self.events = {}, {}

    async def tick(self):
        due = time.monotonic()
        while True:
            due += STREAMS / OFFERED
            await asyncio.sleep(due - time.monotonic())
            for finished, (response, events) in list(self.streams.items()):
                if data := next(events, None):
                    await response.write(data)
                else:
                    del self.streams[finished]
                    finished.set()

    async def _chat(self, request):
        body = await request.json()
        count = body.get("max_tokens") or body["max_completion_tokens"]
        kind = count, bool(body["stream_options"].get("continuous_usage_stats")), bool(body.get("return_token_ids"))
        if kind not in self.events:
            self.events[kind] = [token_event(n, *kind[1:], n == count) for n in range(1, count + 1)]
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        finished = asyncio.Event()
        self.streams[finished] = response, iter(self.events[kind])
        await finished.wait()
        await response.write(event([], count) + b"data: [DONE]\n\n")
        return response


def serve(listener, core):
    async def start():
        server = PacedServer()
        runner = web.AppRunner(server.application(), access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        await server.tick()

    os.sched_setaffinity(0, {core})
    asyncio.run(start())


def cpu_seconds(command, folder):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stdout + run.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def ours(url, folder, requests):
    skip = ["text", "unchanged-output", "known-answers", "audit", "long-prompt"]
    recipe = {
        "recipe": 1,
        "target": {"model": MODEL},
        "speculation": {"method": "none"},
        "hardware": {"gpu": "cpu"},
        "vllm": {"version": "0.35.0"},
        "smoke": {"requests": requests, "max_tokens": TOKENS, "concurrency": STREAMS, "skip": skip},
    }
    (folder / "paced.yaml").write_text(json.dumps(recipe))
    command = [sys.executable, "-m", "specrecipe", "smoke", "paced.yaml", "--url", url, "--out", "ours.json"]
    seconds = cpu_seconds(command, folder)
    (level,) = read_result(folder / "ours.json").levels
    return seconds, level.tokens_per_second.value, level.client_bound


def theirs(url, folder, requests):
    prompts = ["Explain at length why it rains."] * requests
    seconds = cpu_seconds(bench_command(install(), folder, url, MODEL, prompts, TOKENS, STREAMS), folder)
    return seconds, json.loads((folder / "bench.json").read_text())["output_throughput"], None


def main():
    server_core, client_core, *_ = sorted(os.sched_getaffinity(0))
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    multiprocessing.Process(target=serve, args=(listener, server_core), daemon=True).start()
    os.sched_setaffinity(0, {client_core})
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, client in (("specrecipe smoke", ours), ("vllm bench serve", theirs)):
            (short, *_), (long, speed, bound) = (client(url, Path(folder), n * STREAMS) for n in (SHORT, LONG))
            found[name] = speed, 1e6 * (long - short) / ((LONG - SHORT) * STREAMS * TOKENS)
            remark = "; it says that it was the bottleneck" if bound else ""
            print(f"{name}: {speed:,.0f} tokens/s, {found[name][1]:.1f} µs of CPU a token{remark}", flush=True)
    (our_speed, our_cpu), (their_speed, their_cpu) = found.values()
    print(f"ours / offered: {our_speed / OFFERED:.3f}")
    print(f"ours / theirs: throughput {our_speed / their_speed:.3f}, CPU a token {our_cpu / their_cpu:.2f}")


if __name__ == "__main__":
    main()
