"""Writing a first recipe: from a model's name, or from a command that works."""
