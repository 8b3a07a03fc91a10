"""Training the published recipes and their ablations, and comparing them with the default model on one data set."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deadpan.errors import DeadpanError
from deadpan.evaluation.evaluate import Evaluation, evaluate_records
from deadpan.evaluation.report import format_estimate, format_title
from deadpan.evaluation.statistics import EmotionCell, compute_emotion_metrics
from deadpan.files.reader import get_labelled_post, read_records
from deadpan.observability.console import console
from deadpan.schemas.record import Record
from deadpan.scorer import ScoredBatch, Scorer
from deadpan.settings import BuildSettings
from deadpan.stack.launcher import Stack
from deadpan.stack.redis import Redis
from deadpan_training.artifacts.digest import compute_digest
from deadpan_training.artifacts.model import DEFAULT_MODEL_DIRECTORY, TrainedModel
from deadpan_training.config.loader import list_variants, load_recipe
from deadpan_training.data.loading import list_split_files
from deadpan_training.export.repository import plan_repository
from deadpan_training.export.writer import write_parts
from deadpan_training.trainers.trainer import Trainer

BASELINE = "default"


@dataclass(frozen=True)
class Benchmark:
    recipes: tuple[str, ...]
    metrics: tuple[str, ...]
    timed_post_count: int
    uses_media: bool


_SARCASM_METRICS = ("roc_auc", "f1", "accuracy")
BENCHMARKS = {
    "text": Benchmark(("cue-lstm", "cue-bilstm", "cue-gru"), _SARCASM_METRICS, 1_000, uses_media=False),
    "pictures": Benchmark(
        ("ratio-fusion", "adaptive-fusion", "discrepancy-fusion"), _SARCASM_METRICS, 16, uses_media=True
    ),
    "emotions": Benchmark(("attention-emotion", "forest-emotion"), ("weighted_f1", "macro_f1"), 16, uses_media=True),
}
"""By the name of their `deadpan compare` option."""


def compare_recipes(sources: Mapping[str, Path | None], output_directory: Path) -> Iterator[str]:
    """Yield the lines of a Markdown table for each benchmark that `sources` gives a data directory."""
    with Stack() as stack:
        # With a shared cache, recipes with the same image encoder encode each test image once.
        redis = Redis(stack.directory)
        stack.launch(redis)
        for benchmark_name, source in sources.items():
            if source:
                yield from RecipeComparison(benchmark_name, source, output_directory, redis.url).generate_table()


class RecipeComparison:
    """Runs one benchmark. Models and metrics are cached in `output_directory`, so a second run resumes."""

    def __init__(self, benchmark_name: str, source: Path, output_directory: Path, redis_url: str) -> None:
        self._benchmark_name = benchmark_name
        self._benchmark = BENCHMARKS[benchmark_name]
        self._source = source
        self._output_directory = output_directory
        self._redis_url = redis_url
        self._cleaning = load_recipe(self._benchmark.recipes[0]).cleaning
        self._dev = self._read_split("dev")
        self._test = self._read_split("test")
        self.recipe_names = [BASELINE]
        for name in self._benchmark.recipes:
            self.recipe_names += [name, *(f"{name}:{variant}" for variant in list_variants(name))]

    def generate_table(self) -> Iterator[str]:
        """Yield Markdown lines. Throughput is never cached: it is measured consecutively, after all training."""
        results = {name: self._evaluate_recipe(name) for name in self.recipe_names}
        metric_names = self._benchmark.metrics
        yield f"\n{self._benchmark_name}: {len(self._test):,} test posts of {self._source.name}\n"
        yield f"| Recipe | {' | '.join(map(format_title, metric_names))} | Posts/s | Served MB |"
        yield "|---" * (len(metric_names) + 3) + "|"
        for name, (repository, metrics) in results.items():
            estimates = " | ".join(format_estimate(metrics[metric_name]) for metric_name in metric_names)
            megabytes = sum(path.stat().st_size for path in repository.glob("*/*/*")) / 1e6
            yield f"| `{name}` | {estimates} | {self._measure_throughput(repository):,.1f} | {megabytes:,.0f} |"

    def _evaluate_recipe(self, name: str) -> tuple[Path, dict[str, Any]]:
        """Return the recipe's exported repository and its test metrics."""
        recipe = load_recipe(name)
        base_model = DEFAULT_MODEL_DIRECTORY if name == BASELINE else recipe.start_from
        data_files = [path for split in ("train", "dev", "test") for path in list_split_files(self._source, split)]
        digest = compute_digest(recipe.model_dump(), base_model and TrainedModel(base_model).digest, *data_files)
        directory = self._output_directory / self._benchmark_name / f"{name.replace(':', '-')}-{digest[:8]}"
        repository = directory / "repository"
        metrics_path = directory / "metrics.json"
        if not metrics_path.exists():
            console.print(f"Comparing {name}")
            model_directory = DEFAULT_MODEL_DIRECTORY if name == BASELINE else directory / "model"
            if name != BASELINE:
                Trainer(recipe, [self._source], model_directory, self._output_directory / "checkpoints").run()
            settings = BuildSettings(media="on" if self._benchmark.uses_media else "off")
            write_parts(plan_repository(TrainedModel(model_directory), settings, "compared"), repository)
            evaluate = self._evaluate_emotion if self._cleaning.emotions else self._evaluate_sarcasm
            metrics_path.write_text(json.dumps(evaluate(repository)))
        return repository, json.loads(metrics_path.read_bytes())

    def _evaluate_sarcasm(self, repository: Path) -> dict[str, Any]:
        """Return the test metrics at the threshold with the best F1 on dev."""
        with Scorer(repository, redis=self._redis_url) as scorer:
            threshold = evaluate_records(scorer, self._dev).find_best_threshold()
        with Scorer(repository, redis=self._redis_url, threshold=threshold) as scorer:
            return dict(evaluate_records(scorer, self._test).accumulator.overall.compute_metrics()["sarcasm"])

    def _evaluate_emotion(self, repository: Path) -> dict[str, Any]:
        """Return the test metrics, with every model's prediction restricted to the benchmark's emotions."""
        confusion_counts = Counter[EmotionCell]()

        def count_predictions(batch: ScoredBatch) -> None:
            for record, outcome in batch:
                y_true = get_labelled_post(record)[1].emotion
                if "error" not in outcome and outcome["emotion"] and y_true:
                    probabilities = outcome["emotion"]["probabilities"]
                    y_pred = max(self._cleaning.emotions or (), key=probabilities.__getitem__)
                    confusion_counts[EmotionCell(y_true, y_pred)] += 1

        with Scorer(repository, redis=self._redis_url) as scorer:
            Evaluation(scorer).run(self._test, count_predictions)
        return compute_emotion_metrics(confusion_counts)

    def _measure_throughput(self, repository: Path) -> float:
        """Return posts per second with a cold cache, after one warm-up post."""
        with Scorer(repository) as scorer:
            list(scorer.score_records(self._dev[:1]))
            started_at = time.perf_counter()
            post_count = sum(map(len, scorer.score_records(self._test[: self._benchmark.timed_post_count])))
            return post_count / (time.perf_counter() - started_at)

    def _read_split(self, split: str) -> list[Record]:
        records = []
        for path in list_split_files(self._source, split):
            for record in read_records(path):
                _, labels = get_labelled_post(record)
                if self._cleaning.accepts_labels(bool(labels.sarcastic), labels.emotion):
                    records.append(record)
        if not records:
            raise DeadpanError(f"{self._source} has no {split} file with posts for these recipes")
        return records
