from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from specrecipe.recipe.values import ModelName, Revision, Section, whole_number


def _context_length(value: object) -> int | Literal["auto"]:
    return "auto" if str(value).lower() in ("auto", "-1") else whole_number(value)


ContextLength = Annotated[int | Literal["auto"], PlainValidator(_context_length, json_schema_input_type=int | str)]


class Target(Section):
    model: ModelName = Field(description="A hub id, or a folder that starts with ./, ../ or /.")
    revision: Revision | None = Field(None, description="The hub commit to serve. Default: the one in the lock file.")
    max_model_len: ContextLength | None = Field(
        None, description="The longest context, in tokens, or auto for the longest that fits. 32k is 32,000."
    )
    shapes_from: ModelName | None = Field(
        None, description="A checkpoint of the same shape, for lint to use where it cannot see this one."
    )

    @property
    def stated_context(self) -> int | None:
        """The context length, where the recipe gives it as a number."""
        return None if self.max_model_len == "auto" else self.max_model_len
