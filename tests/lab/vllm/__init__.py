"""Official vLLM, its Python unmodified, serving on a CPU and judging ROCm arguments without a GPU.

This is a test rig: Triton runs interpreted, at 1 to 3 tokens/s. It shows behaviour, never speed.
"""

from tests.lab.vllm.judge import Case, Verdict
from tests.lab.vllm.lab import Lab, install
from tests.lab.vllm.packages import VLLM_VERSION

__all__ = ["VLLM_VERSION", "Case", "Lab", "Verdict", "install"]
