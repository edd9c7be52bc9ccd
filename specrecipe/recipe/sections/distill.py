from specrecipe.recipe.values import Section


class Distill(Section):
    pass
