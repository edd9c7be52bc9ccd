"""Asking a real API server whether it would take some objects."""

from specrecipe.yaml_text import yaml_text
from tests.support.paths import ROOT

POD_SECURITY_LEVELS = {"baseline": "baseline", "restricted": "restricted", "vendor": "privileged"}

RECIPES = sorted((ROOT / "recipes").glob("*.yaml"))
STRICT = ["create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"]


def admit(plane, namespace, objects, *, check=True):
    done = plane.kubectl("-n", namespace, *STRICT, stdin=yaml_text(objects), check=check)
    if check:
        assert (done.stderr, len(done.stdout.splitlines())) == ("", len(objects))
    return done
