from pathlib import Path

import pytest

from attack_client.keys import read_key_file
from service.errors import SetupError
from service.inference.models.manifest import read_manifest
from service.settings import Settings, load_settings


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBEWALL_CONFIG", str(tmp_path / "probewall.toml"))
    return tmp_path / "probewall.toml"


def test_environment_overrides_a_config_file_with_bom_and_crlf(config_path, monkeypatch):
    config_path.write_bytes('mode = "shadow"\r\nsignup = "open"\r\n'.encode("utf-8-sig"))
    monkeypatch.setenv("PROBEWALL_MODE", "off")
    monkeypatch.setenv("PROBEWALL_REDIS_URL", "")
    settings = load_settings()
    assert (settings.mode, settings.signup, settings.redis_url) == ("off", "open", None)


def test_precedence_is_environment_then_secret_files_then_config_file(
    config_path, monkeypatch, tmp_path
):
    config_path.write_text('admin_token = "file"\ngateway_token = "file"')
    for name in ("admin", "metrics"):
        (tmp_path / f"probewall_{name}_token").write_text("secret\n")
    monkeypatch.setenv("PROBEWALL_SECRETS_DIR", str(tmp_path))
    monkeypatch.setenv("PROBEWALL_METRICS_TOKEN", "variable")
    settings = load_settings()
    tokens = (settings.gateway_token, settings.admin_token, settings.metrics_token)
    assert [token.get_secret_value() for token in tokens] == ["file", "secret", "variable"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('profil = "paper"', "profil"),
        ('mode = "invalid"', "PROBEWALL_MODE"),
        ('admin_token = ""', "admin_token"),
        ('quota = "invalid"', "PROBEWALL_QUOTA"),
        ('rate_limit = "1/second;5/minute"', "PROBEWALL_RATE_LIMIT"),
        ('admin_token = "two\\nlines"', "line break"),
        ('trusted_proxies = "10.0.0.1; 10.0.0.2"', "PROBEWALL_TRUSTED_PROXIES"),
        ("mode = ", "probewall.toml"),
    ],
)
def test_invalid_config_error_names_the_cause(config_path, text, expected_message):
    config_path.write_text(text)
    with pytest.raises(SetupError, match=expected_message):
        load_settings()


def test_unknown_environment_variable_is_logged(monkeypatch, caplog):
    monkeypatch.setenv("PROBEWALL_PROFLE", "paper")
    load_settings()
    assert "PROBEWALL_PROFLE" in caplog.text


def test_every_setting_is_documented():
    settings_doc = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert [
        name for name in Settings.model_fields if f"PROBEWALL_{name.upper()}`" not in settings_doc
    ] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_files_are_decoded_in_each_supported_encoding(
    config_path, monkeypatch, tmp_path, encoding
):
    config_path.write_text('model = "Käfer™.onnx"\r\n', encoding)
    (tmp_path / "probewall_admin_token").write_text("secret\r\n", encoding)
    monkeypatch.setenv("PROBEWALL_SECRETS_DIR", str(tmp_path))
    settings = load_settings()
    assert (settings.model, settings.admin_token.get_secret_value()) == ("Käfer™.onnx", "secret")

    (tmp_path / "labels.txt").write_text("Käfer™\r\nBiene\r\n", encoding)
    manifest_path = tmp_path / "model.toml"
    manifest_path.write_text('labels = "labels.txt" # Käfer\nsize = 32\nresize = 32', encoding)
    assert read_manifest(manifest_path, for_inference=False)[0].labels == ["Käfer™", "Biene"]

    (keys_path := tmp_path / "keys.txt").write_text("pw_key # Käfer™\r\n", encoding)
    assert list(read_key_file(keys_path)) == ["pw_key"]
