import pytest

from specrecipe.facts.releases import known_versions, release_for, version_number


def having(name, table):
    versions = [version for version in known_versions() if name in getattr(release_for(version), table)]
    return versions[0], versions[-1]


def test_every_minor_from_0_21_has_facts():
    assert {version_number(version).minor for version in known_versions()} == set(range(21, 36))


@pytest.mark.parametrize("version", known_versions())
def test_every_fact_can_be_read(version):
    release = release_for(version)
    assert release.version == version
    tables = (release.flags, release.variables, release.speculative_keys, release.mtp_heads, release.attention_backends)
    assert all(len(dict(table)) > 15 for table in tables)
    unread = [name for name, model in release.architectures.items() if model is None]
    assert len(unread) < len(release.architectures) / 10


@pytest.mark.parametrize(
    ("name", "table", "span"),
    [
        ("dspark", "methods", ("0.25.0", "0.35.0")),
        ("medusa", "methods", ("0.21.0", "0.32.0")),
        ("custom_class", "methods", ("0.22.0", "0.33.0")),
        ("dfly", "methods", ("0.35.0", "0.35.0")),
        ("num_speculative_tokens_per_batch_size", "speculative_keys", ("0.24.0", "0.35.0")),
        ("use_heterogeneous_vocab", "speculative_keys", ("0.25.0", "0.33.0")),
        ("per-request-spec-decode-metrics", "flags", ("0.29.0", "0.35.0")),
        ("gemma4_unified_assistant", "mtp_heads", ("0.23.0", "0.35.0")),
    ],
)
def test_names_come_and_go(name, table, span):
    assert having(name, table) == span


@pytest.mark.parametrize(
    ("version", "nearest"),
    [("0.35.3", "0.35.0"), ("0.27.9", "0.27.1"), ("0.34.0rc1", "0.34.0"), ("1.0.0", "0.35.0"), ("0.9.2", "0.21.0")],
)
def test_the_nearest_release_stands_in(version, nearest):
    assert release_for(version).version == nearest


def test_a_flag_is_found_under_every_spelling():
    release = release_for("0.35.0")
    assert release.flag("-tp").name == release.flag("--tensor_parallel_size").name == "tensor-parallel-size"
    assert release.flag("--disable-lora").name == release.flag("--no-enable-lora").name == "enable-lora"
    assert release.flag("--tp") is None
