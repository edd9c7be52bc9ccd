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
        "The file exceeds a limit on size, nesting, aliases or bases.",
        "The limits are far above normal use. They keep a broken file from stalling a pull request's checks.",
    ),
    Rule("duplicate-key", "error", "A key is set twice.", "Most YAML readers would silently keep the last value."),
    Rule(
        "unknown-key", "error", "The recipe format has no such key.", "A misspelt key would otherwise have no effect."
    ),
    Rule(
        "missing-key",
        "error",
        "A required key is missing.",
        "Without a method, vLLM guesses one from the drafter's path. Without a proposal length, it guesses or crashes.",
    ),
    Rule(
        "invalid-value",
        "error",
        "A value has the wrong form, or is in the wrong place.",
        "The recipe cannot be compiled.",
    ),
    Rule(
        "invalid-extends",
        "error",
        "A base is missing, or the bases extend each other in a cycle.",
        "The recipe cannot be merged.",
    ),
    Rule(
        "empty-value",
        "warning",
        "A flag in vllm.args has no value.",
        "YAML reads an empty value as null, which removes the flag. To turn a flag on, write `true`.",
    ),
    Rule(
        "speculation-off",
        "note",
        "`method: none` leaves other settings without effect.",
        "They may stay in the file, so that turning speculation back on is a one-line change.",
    ),
    Rule(
        "name-collision",
        "error",
        "Two recipes, or their Services, have the same name.",
        "They would render to the same folder, and replace each other's objects in a namespace.",
    ),
    Rule(
        "unknown-recipe",
        "warning",
        "An entry under `recipes` in a site file names no recipe.",
        "The entry's values are not used. After a typo or a rename, the recipe would run without the replicas and "
        "floors that the entry sets. Lint looks for the recipe next to the recipes that it was given, and in the "
        "rest of their git repository.",
    ),
    Rule(
        "site-override",
        "note",
        "A site-wide value overrides one that a recipe sets.",
        "A site file is merged last, so the line in the recipe has no effect on that site. Lint treats two overrides "
        "as intended: a value under the recipe's name in `recipes`, and a value that replaces one from a base. An "
        "entry that overrides `method: none` is a warning.",
    ),
    Rule(
        "unlocked-checkpoint",
        "error",
        "With `--locked`: a hub checkpoint is not in a lock file.",
        "Its name may be misspelt, lint may be unable to check that the target and the drafter match, and a push to "
        "the hub changes what is served.",
    ),
    Rule(
        "unreadable-checkpoint",
        "error",
        "With `--online`: a checkpoint cannot be read from the hub.",
        "It is an error if the hub does not show the repository or the revision. It is a warning if the repository "
        "is gated or is not in the Hugging Face format, because the server may still be able to read it.",
    ),
    Rule(
        "bad-suppression",
        "warning",
        "A suppression comment gives no reason, or names no existing rule.",
        "It has no effect. Write `# specrecipe: ignore[RULE] the reason`.",
    ),
)
