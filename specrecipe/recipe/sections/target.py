from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from specrecipe.recipe.values import ModelName, Revision, Section, whole_number


def _context_length(value: object) -> int | Literal["auto"]:
    return "auto" if str(value).lower() in ("auto", "-1") else whole_number(value)


ContextLength = Annotated[int | Literal["auto"], PlainValidator(_context_length, json_schema_input_type=int | str)]


class Target(Section):
    model: ModelName = Field(
        description="A Hugging Face hub id, or a folder that starts with `./`, `../` or `/`. A relative path starts "
        "from the file that sets it. Changing the model drops an inherited `revision` and `shapes_from`."
    )
    revision: Revision | None = Field(
        None,
        description="The hub commit, tag or branch to serve. Default: the commit that `specrecipe lock` pinned, if "
        "any.",
    )
    max_model_len: ContextLength | None = Field(
        None,
        description="The longest context in tokens, or `auto` for the longest that fits in memory. As in vLLM, `32k` "
        "is 32,000 and `32K` is 32,768.",
    )
    shapes_from: ModelName | None = Field(
        None,
        description="A checkpoint with the same architecture and sizes. Lint reads its config when it cannot read "
        "`model`, such as a folder that exists only in the pod.",
    )

    @property
    def stated_context(self) -> int | None:
        """The context length, where the recipe gives it as a number."""
        return None if self.max_model_len == "auto" else self.max_model_len
