from specrecipe.recipe.values import Count, JsonMapping, Section, Text


class Smoke(Section):
    workload: Text = "chat"
    requests: Count = 64
    max_tokens: Count = 256
    concurrency: tuple[Count, ...] = (1, 16)
    request: JsonMapping = {}
    expect: JsonMapping = {}
