"""The gate's container, as a recipe renders it."""

from specrecipe.plan import build_plan
from specrecipe.recipe import load_recipe
from specrecipe.render.kubernetes.server_template import server_template
from tests.lab.pod_process import expand
from tests.support.smoke_recipes import scripted_recipe

USUAL_LOAD = {"requests": 64, "max_tokens": 256, "concurrency": [1, 16]}


def gated_plan(write_recipe, smoke=None, kubernetes=None, **sections):
    recipe = scripted_recipe(USUAL_LOAD | (smoke or {}), kubernetes={"gate": True} | (kubernetes or {}), **sections)
    return build_plan(load_recipe(write_recipe(recipe)))


def gate_container(plan):
    return next(each for each in server_template(plan)["spec"]["containers"] if each["name"] == "gate")


def variables_of(container):
    return {each["name"]: expand(each["value"], {}) for each in container["env"] if "value" in each}
