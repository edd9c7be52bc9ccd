import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.recipes import MINIMAL

LEAN = "kubernetes: {smoke_job: false, namespace: prod, security: {profile: vendor}}"


@pytest.fixture
def render(cli, write_recipe):
    site = write_recipe(LEAN, "prod")
    return lambda *flags, paths=("recipes",): cli("render", *paths, "--site", site, *flags)


def listed():
    return yaml.safe_load(Path("k8s/Kustomization").read_text())["resources"]


def everything():
    return {path: path.read_bytes() for path in Path("k8s").rglob("*") if path.is_file()}


def test_a_deleted_recipe_fails_the_check_and_then_goes(render):
    assert render("--prune").exit_code == 0
    assert (listed(), render("--prune", "--check").exit_code) == (["chat", "code"], 0)
    Path("recipes/code.yaml").unlink()
    before, plain, checked = everything(), render("--check"), render("--prune", "--check")
    assert (plain.exit_code, checked.exit_code, everything()) == (0, 1, before)
    assert "also holds the output of code" in plain.stderr
    assert "k8s/code (its recipe is gone)" in checked.stderr
    assert "kubectl -n prod delete deployment,service -l " in render("--prune").stderr
    assert (listed(), Path("k8s/code").exists(), render("--prune", "--check").exit_code) == (["chat"], False, 0)


def test_only_what_render_wrote_there_is_removed(render, write_recipe):
    render("--prune", "--out", "k8s/staging")
    render("--prune")
    write_recipe("kind: Ingress", "k8s/code/ingress"), write_recipe("kind: Role", "k8s/rbac/role")
    shutil.copytree("k8s/chat", "k8s/chat-canary")
    shutil.copytree("k8s/code", "elsewhere/linked")
    Path("k8s/linked").symlink_to("../elsewhere/linked")
    Path("recipes/code.yaml").unlink()
    before = everything()
    assert "except for your ingress.yaml" in render("--prune").stderr
    assert {path.parent for path in before.keys() - everything().keys()} == {Path("k8s/code")}
    assert [path.name for path in Path("k8s/code").iterdir()] == ["ingress.yaml"]
    assert (listed(), render("--prune", "--check").exit_code) == (["chat"], 0)


@pytest.mark.parametrize(
    ("paths", "flags", "code", "words"),
    [
        (["recipes/chat.yaml"], [], 2, "takes only folders"),
        (["recipes", "recipes/chat.yaml"], [], 2, "takes only folders"),
        (["k8s"], [], 2, "Nothing was removed"),
        (["bases"], [], 2, "Nothing was removed"),
        (["recipes", "gone"], [], 2, "gone does not exist"),
        (["broken"], [], 1, "nothing was written"),
        (["recipes"], ["--as", "argv"], 2, "do not go together"),
    ],
)
def test_a_doubtful_fleet_removes_nothing(paths, flags, code, words, render, write_recipe):
    write_recipe(MINIMAL + "base: true", "bases/common")
    write_recipe(MINIMAL, "broken/chat"), write_recipe("recipe: 1\ntarget: [", "broken/code")
    render("--prune")
    before, refused = everything(), render("--prune", *flags, paths=paths)
    assert (refused.exit_code, everything()) == (code, before)
    assert words in refused.stderr


@pytest.mark.parametrize("name", ["Kustomization", "kustomization.yaml"])
def test_a_kustomization_of_the_users_is_not_replaced_or_doubled(name, render):
    Path("k8s").mkdir()
    Path("k8s", name).write_text("resources: []\n")
    assert f"did not write k8s/{name}" in render("--prune").stderr
    assert list(everything()) == [Path("k8s", name)]
    assert render().exit_code == 0


def test_one_more_recipe_joins_the_kustomization_without_prune(render, write_recipe):
    render()
    assert not Path("k8s/Kustomization").exists()
    render("--prune")
    render(paths=[write_recipe(MINIMAL, "recipes/no")])
    assert listed() == ["chat", "code", "no"]
    Path("recipes/no.yaml").unlink()
    render("--prune")
    assert not Path("k8s/no").exists()


def test_a_note_for_many_recipes_is_said_once(render, write_recipe):
    for name in ("a", "b", "c"):
        write_recipe(MINIMAL + "kubernetes: {autoscale: external}", f"recipes/{name}")
    said = render().stderr
    assert said.count("vendor security profile") == said.count("cut them to one") == 1
    assert "note: a, b, c and 2 others: The vendor" in said


def test_so_is_a_note_on_a_printed_form(render):
    said = render("--as", "dashboard").stderr
    assert (said.count("note: "), "note: chat and code: " in said, "monitoring" in said) == (1, True, True)


def test_a_recipe_that_was_only_passed_over_is_not_pruned(render):
    render("--prune")
    before = everything()
    Path("team").mkdir(), shutil.move("recipes/code.yaml", "team"), Path("recipes/team").symlink_to("../team")
    assert "recipes/team/code.yaml is empty or is in a symlinked folder" in render("--prune").stderr
    Path("recipes/team").unlink(), Path("recipes/code.yaml").write_text("# nothing\n")
    assert (render("--prune").exit_code, everything()) == (1, before)


def test_an_object_that_is_no_longer_rendered_gets_its_delete_command(cli, write_recipe):
    def deletions(kubernetes):
        said = cli("render", write_recipe(f"{MINIMAL}kubernetes: {kubernetes}", "chat")).stderr
        return [line.strip() for line in said.splitlines() if line.startswith("  kubectl")]

    assert deletions("{route: {gateway: public}}") == deletions("{route: {gateway: public}, namespace: a}") == []
    assert deletions("{namespace: a, startup_timeout: 9}") == ["kubectl -n a delete httproute/chat"]
    assert deletions("{namespace: b}") == ["kubectl -n a delete deployment/chat service/chat"]
