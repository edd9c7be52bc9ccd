"""The `recipes/` folder of vLLM's source archive, which needs none of the rest of the lab."""

import shutil
import sys

from filelock import FileLock

from tests.lab.cache import cache_dir, once
from tests.lab.vllm.packages import INSIDE, VLLM_VERSION, run


def recipes_folder():
    root = cache_dir() / f"vllm-recipes-{VLLM_VERSION}"
    root.mkdir(exist_ok=True)

    def fetch():
        shutil.rmtree(root / "recipes", ignore_errors=True)
        run(sys.executable, INSIDE / "fetch_source.py", VLLM_VERSION, root, "recipes")

    with FileLock(root / "install.lock"):
        once(root / "recipes.stamp", VLLM_VERSION, fetch)
    return root / "recipes"
