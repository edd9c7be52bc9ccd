import json

import typer

from specrecipe.recipe.schema import json_schema


def command() -> None:
    """Print the JSON Schema of a recipe, for editors.

    Editors that use the YAML language server find it through a first line of
    '# yaml-language-server: $schema=recipe.schema.json'.

    Examples:
      specrecipe schema > recipe.schema.json
    """
    typer.echo(json.dumps(json_schema(), indent=2))
