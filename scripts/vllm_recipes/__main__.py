"""Extract the facts of the recipes in the source archive of the lab's vLLM: `python -m scripts.vllm_recipes`."""

from scripts.vllm_recipes.facts import fact_files
from specrecipe.files import write_atomically
from tests.lab.vllm.recipes import recipes_folder

for path, text in fact_files(recipes_folder()).items():
    write_atomically(path, text)
    print(f"Wrote {path}")
