"""What a rule looks at."""

from specrecipe.facts.checkpoints import drafter_of, target_of
from specrecipe.facts.releases import release_for
from specrecipe.plan import Plan


class Subject:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.loaded = plan.loaded
        self.recipe = plan.recipe
        self.release = release_for(plan.recipe.vllm.version)
        self.target = target_of(plan.loaded)
        self.drafter = drafter_of(plan.loaded)

    @property
    def release_is_certain(self) -> bool:
        """False where the server may differ from the release that the facts describe."""
        return self.release.version == self.recipe.vllm.version and self.recipe.vllm.image is None
