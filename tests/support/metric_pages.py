"""/metrics text with chosen counts, under the names that tests/real finds on a real server."""

import json

HEALTHY = [0.85, 0.7, 0.55, 0.45]
FADING = [0.7, 0.45, 0.25, 0.1, 0.03, 0.01, 0.0]


def page(curve=HEALTHY, drafts=20_000, *, started=None, labels="", model="m", engine=0, **counts):
    """`counts` may hold proposed, verified, verified_at, batch, step_ms, request_steps, running and requests."""
    own = f'engine="{engine}",model_name="{model}"' + (f",{labels}" if labels else "")
    lines = [f"process_start_time_seconds{{{labels}}} {started}".replace("{}", "")] if started else []

    def add(name, value, more=""):
        lines.append(f"vllm:{name}{{{own}{more}}} {float(value)}")

    if curve:
        accepted = [round(rate * drafts) for rate in curve]
        add("spec_decode_num_drafts_total", drafts)
        add("spec_decode_num_draft_tokens_total", counts.get("proposed", drafts * len(curve)))
        add("spec_decode_num_accepted_tokens_total", sum(accepted))
        if "verified" in counts:
            add("spec_decode_num_verified_tokens_total", counts["verified"])
        for name, values in (("accepted", accepted), ("verified", counts.get("verified_at", ()))):
            for position, value in enumerate(values):
                add(f"spec_decode_num_{name}_tokens_per_pos_total", value, f',position="{position}"')
    if "batch" in counts:
        request_steps = counts.get("request_steps", drafts)
        add("iteration_tokens_total_count", request_steps / counts["batch"])
        add("inter_token_latency_seconds_count", request_steps)
        add("inter_token_latency_seconds_sum", request_steps * counts.get("step_ms", 20) / 1000)
    if "running" in counts:
        add("num_requests_running", counts["running"])
    if "requests" in counts:
        add("request_success_total", counts["requests"] - 1, ',finished_reason="stop"')
        add("request_success_total", 1, ',finished_reason="length"')
    return "\n".join(lines) + "\n"


def saved_pages(folder, pages):
    paths = [folder / f"{number}.txt" for number in range(len(pages))]
    for path, text in zip(paths, pages, strict=True):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return paths


def observed(cli, *arguments, exit_code=0):
    run = cli("observe", *arguments, "--format", "json")
    assert run.exit_code == exit_code, run.stderr
    return json.loads(run.stdout)
