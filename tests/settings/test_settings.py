import pytest

from deadpan import DeadpanError, Scorer
from deadpan.errors import format_cli_message
from deadpan.settings import BuildSettings, KafkaSettings, ScoringSettings
from deadpan.settings.secrets import read_secret


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"treshold": 0.5}, "`treshold=` is not a setting. Did you mean `threshold=`?"),
        ({"threshold": 2}, "`threshold=`: must be less than or equal to 0.9999"),
        ({"threshold": float("nan")}, "`threshold=`: must be"),
        ({"batch_size": "many"}, "`batch_size=`: must be a valid integer"),
        ({"precision": "fp8"}, "`precision=`: must be 'auto', 'fp32', 'fp16' or 'int8'"),
        ({"model": 3}, "`model=`: must be a valid string"),
        ({"triton": "localhost:1", "triton_ca": "missing.pem"}, "`triton_ca=`: missing.pem does not exist"),
        ({"triton": "localhost:1", "precision": "fp32"}, "`precision=` has no effect with `triton=`"),
        ({"triton_tls": True}, "`triton_tls=` has no effect without `triton=`"),
        ({"redis_ca": __file__}, "`redis_ca=` has no effect without `redis=`"),
    ],
)
def test_invalid_scorer_argument_raises_an_error_that_names_it(options, expected):
    with pytest.raises(DeadpanError) as raised:
        Scorer(**options)
    assert str(raised.value).startswith(expected)


def test_export_option_is_refused_for_an_exported_repository(tiny_repository):
    with pytest.raises(DeadpanError, match="`precision=` has no effect when `model=` is an exported repository"):
        Scorer(tiny_repository, precision="fp32")


def test_cli_message_renders_settings_as_flags():
    error = DeadpanError("`triton_tls=` has no effect without `triton=`, unlike `media`")
    assert format_cli_message(error) == "--triton-tls has no effect without --triton, unlike `media`"


def test_environment_is_read_only_on_request_and_options_override_it(monkeypatch):
    monkeypatch.setenv("DEADPAN_PRECISION", "fp32")
    monkeypatch.setenv("DEADPAN_THRESHOLD", "0.7")
    monkeypatch.setenv("DEADPAN_BROKERS", "")
    assert BuildSettings().precision == ScoringSettings.from_options({}).build.precision == "auto"
    settings = ScoringSettings.from_options({"threshold": 0.2}, read_environment=True)
    assert (settings.build.precision, settings.decision.threshold) == ("fp32", 0.2)
    assert KafkaSettings.from_environment().brokers == "localhost:9092"


def test_unused_environment_variable_or_default_value_is_not_refused(monkeypatch):
    monkeypatch.setenv("DEADPAN_DEVICE", "gpu")
    options = {"triton": "localhost:1", "precision": "auto", "media": "off"}
    assert ScoringSettings.from_options(options, read_environment=True).build.device == "gpu"


def test_replace_validates_and_keeps_other_settings():
    settings = ScoringSettings.from_options({"threshold": 0.2, "batch_size": 7}).replace(threshold=0.4)
    assert (settings.decision.threshold, settings.input.batch_size) == (0.4, 7)
    with pytest.raises(DeadpanError, match="`threshold=`"):
        settings.replace(threshold=5)


def test_secret_file_overrides_the_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("DEADPAN_REDIS_PASSWORD", "from variable")
    assert read_secret("redis_password") == "from variable"
    (tmp_path / "password").write_text("from file\n")
    monkeypatch.setenv("DEADPAN_REDIS_PASSWORD_FILE", str(tmp_path / "password"))
    assert read_secret("redis_password") == "from file"
