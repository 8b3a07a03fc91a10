from tests.support.tiny import write_source

from deadpan_training.experiments import comparison as comparison_module
from deadpan_training.experiments.comparison import RecipeComparison


def test_the_table_has_intervals_throughput_and_size_and_a_rerun_does_not_train(tmp_path, redis_url, monkeypatch):
    comparison = RecipeComparison("text", write_source(tmp_path / "posts", 240), tmp_path / "runs", redis_url)
    assert len(comparison.recipe_names) == 16
    assert comparison.recipe_names[:3] == ["default", "cue-lstm", "cue-lstm:text"]
    comparison.recipe_names = ["cue-gru:text"]

    def generate_last_row():
        return [cell.strip() for cell in list(comparison.generate_table())[-1].strip("|").split("|")]

    name, roc_auc, f1, accuracy, throughput, megabytes = generate_last_row()
    assert name == "`cue-gru:text`" and " to " in f1 and float(roc_auc.split()[0]) > 0.6
    assert float(throughput.replace(",", "")) > 0 and int(megabytes) > 1
    monkeypatch.delattr(comparison_module, "Trainer")
    assert generate_last_row()[1:4] == [roc_auc, f1, accuracy]
