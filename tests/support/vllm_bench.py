"""`vllm bench serve`, the peer that the smoke test's figures are held against."""

import json


def bench_command(lab, folder, url, model, prompts, max_tokens, concurrency):
    """Greedy chat requests for these prompts. Run in `folder`, it saves its figures there as bench.json."""
    rows = [{"conversations": [{"value": prompt}, {"value": "unused"}]} for prompt in prompts]
    (folder / "prompts.json").write_text(json.dumps(rows))
    options = {
        "base-url": url,
        "model": model,
        "backend": "openai-chat",
        "endpoint": "/v1/chat/completions",
        "dataset-name": "sharegpt",
        "dataset-path": "prompts.json",
        "sharegpt-output-len": max_tokens,
        "num-prompts": len(prompts),
        "max-concurrency": concurrency,
        "temperature": 0,
        "result-filename": "bench.json",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    return [lab.bin / "vllm", "bench", "serve", "--disable-tqdm", "--save-result", *flags]
