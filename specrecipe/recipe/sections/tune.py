from specrecipe.recipe.values import Section


class Tune(Section):
    pass
