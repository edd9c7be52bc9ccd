"""A git repository of recipes, for diff."""

import os
import shutil
import subprocess

from tests.support.paths import ROOT

EXAMPLE_FLEET = ROOT / "k8s" / "fleet"
_AUTHOR = ("-c", "user.name=test", "-c", "user.email=test@example.com")


class Repository:
    def __init__(self, root):
        self.root = root
        self.git("init", "-q", "--initial-branch=main")

    @classmethod
    def from_example(cls, root):
        return cls(shutil.copytree(EXAMPLE_FLEET, root))

    def git(self, *words):
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.check_output(["git", *_AUTHOR, *words], cwd=self.root, env=env, text=True).strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))
