from deadpan import Scorer
from deadpan.settings import BuildSettings
from deadpan_training.export.cached import build_full_repository


def test_stack_after_demo_exports_no_graph_again(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("DEADPAN_CACHE_DIR", str(tmp_path))
    demo_repository = build_full_repository(str(tiny_model), BuildSettings(media="off"))
    capsys.readouterr()
    stack_repository = build_full_repository(str(tiny_model), BuildSettings(), instance_count=3)
    assert stack_repository != demo_repository
    assert capsys.readouterr().err.splitlines() == ["Exporting tiny_manifest"]
    with Scorer(demo_repository) as first, Scorer(stack_repository) as second:
        assert first.score("I love waiting")["sarcasm"] == second.score("I love waiting")["sarcasm"]
