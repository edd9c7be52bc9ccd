"""Rules about the files themselves. The loader and the engine raise them, so they are only described here."""

from specrecipe.lint.rule import Rule, declare

declare(
    Rule(
        "unreadable-file",
        "error",
        "A recipe, lock file or checkpoint config cannot be read.",
        "Recipes may be UTF-8 or UTF-16. A legacy code page is refused, since guessing one would change the text.",
    ),
    Rule("yaml-syntax", "error", "The file is not one YAML mapping.", "Nothing else can be checked until it is."),
    Rule(
        "over-limit",
        "error",
        "The file is past a limit on size, nesting, aliases or bases.",
        "The limits lie far above real use, and keep a broken file from stalling a pull request's checks.",
    ),
    Rule("duplicate-key", "error", "A key is set twice.", "Most YAML readers would silently keep the last value."),
    Rule("unknown-key", "error", "The format has no such key.", "A misspelt key would otherwise have no effect."),
    Rule(
        "missing-key",
        "error",
        "A required key is absent.",
        "vLLM guesses a missing method from the drafter's path, and crashes or guesses without a proposal length.",
    ),
    Rule(
        "invalid-value", "error", "A value has the wrong form, or stands in the wrong place.", "It cannot be compiled."
    ),
    Rule("invalid-extends", "error", "A base is missing, or the bases form a circle.", "The recipe cannot be merged."),
    Rule(
        "empty-value",
        "warning",
        "A flag in vllm.args has no value.",
        "An empty value is null, which removes a flag. A switch needs `true`.",
    ),
    Rule(
        "speculation-off",
        "note",
        "`method: none` leaves other settings without effect.",
        "They may stay in the file, so that turning speculation back on is one line too.",
    ),
    Rule(
        "name-collision",
        "error",
        "Two recipes have one name, or one name for their Services.",
        "They would render to the same folder, and replace each other's objects in a namespace.",
    ),
    Rule(
        "unknown-recipe",
        "warning",
        "An entry under `recipes` in a site file names no recipe.",
        "Its values reach no server. After a typing mistake or a rename, the recipe would run without its replicas and "
        "floors. Lint looks beside the recipes that it was given, and in the rest of their git repository.",
    ),
    Rule(
        "site-override",
        "note",
        "A site's value for every recipe replaces one that a recipe sets itself.",
        "A site file merges last, so the recipe's own line has no effect on that site. A value under the recipe's name "
        "in `recipes` is taken as meant, and so is one that replaces what a base gives. An entry that undoes "
        "`method: none` is a warning.",
    ),
    Rule(
        "unlocked-checkpoint",
        "error",
        "With `--locked`: no lock holds a hub checkpoint.",
        "Its name may be misspelt, its fit may be unchecked, and a push to the hub changes what is served.",
    ),
    Rule(
        "unreadable-checkpoint",
        "error",
        "With `--online`: the hub does not give a checkpoint's facts.",
        "A repository or revision that the hub does not show is an error. One that is gated, or that is not in the "
        "Hugging Face format, is a warning, since the server may be able to read it.",
    ),
    Rule(
        "bad-suppression",
        "warning",
        "A suppression lacks its reason or names no rule.",
        "It has no effect. Write `# specrecipe: ignore[RULE] the reason`.",
    ),
)
