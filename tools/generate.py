"""The committed files that come from the code. A test fails when one is stale."""

from pathlib import Path
from typing import Literal, get_args, get_origin

from deadpan import settings
from deadpan.errors import format_flag
from deadpan.observability.metrics import STAGE_DESCRIPTIONS, Metrics
from deadpan.settings.base import format_environment_variable
from deadpan.settings.secrets import SECRET_DESCRIPTIONS
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.export.repository import plan_repository
from tools.dashboard import render_dashboard
from tools.recipe_reference import render_recipe_reference

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by `make generated`. -->"
GROUPS = (
    *settings.ScoringSettings.get_groups().values(),
    settings.KafkaSettings,
    settings.TopicSettings,
    settings.WorkerSettings,
    settings.ApiSettings,
    settings.EvaluationSettings,
)


def render_settings_page():
    lines = [
        "# Settings",
        NOTICE,
        "",
        "Each option is also an environment variable: `--dead-letters` is `DEADPAN_DEAD_LETTERS`. The option wins.",
        '`Scorer` takes the groups above "Kafka connection" as keyword arguments.',
        "`deadpan COMMAND --help` lists all the options of a command.",
        "",
        "An option or `Scorer` argument that can have no effect is refused. An environment variable is not, so that",
        "one environment can serve several commands.",
        "",
        "- `--device`, `--precision`, `--describer` and `--speech-model` apply when a model is exported, so they are",
        "  refused with `--triton` and with an exported repository as `--model`.",
        '- An option marked "Needs" is refused without the option that it names.',
    ]
    for group in GROUPS:
        lines += ["", f"## {group.__doc__.rstrip('.')}", "", "| Option | Default | Meaning |", "|---|---|---|"]
        for name, field in group.model_fields.items():
            choices = (
                f" One of {', '.join(get_args(field.annotation))}." if get_origin(field.annotation) is Literal else ""
            )
            default = {True: "on", False: "off"}[field.default] if field.annotation is bool else field.default
            default_cell = "" if default in (None, "") else f"`{default}`"
            prerequisite = f" Needs {format_flag(group.prerequisites[name])}." if name in group.prerequisites else ""
            meaning = field.description + choices + prerequisite
            lines.append(f"| `{format_flag(name)}` | {default_cell} | {meaning} |")
    lines += ["", "## Environment only", "", "A secret may also be in a file that `<VARIABLE>_FILE` names.", ""]
    lines += ["| Variable | Meaning |", "|---|---|"]
    lines += [f"| `{format_environment_variable(name)}` | {meaning} |" for name, meaning in SECRET_DESCRIPTIONS.items()]
    lines.append(
        "| `DEADPAN_CACHE_DIR` | Where exports and installed servers go. The user's cache directory by default. |"
    )
    return "\n".join(lines) + "\n"


def render_metrics_page():
    lines = [
        "# Metrics",
        NOTICE,
        "",
        "A worker serves these at `/metrics` on `--metrics-port`, with the usual `process_*` ones.",
        "`deadpan serve` serves them on its `--port`.",
        "Records are counted once Kafka has acknowledged their output. No label contains anything from a post.",
        "",
        "| Metric | Type | Labels | Meaning |",
        "|---|---|---|---|",
    ]
    for metric in vars(Metrics()).values():
        if hasattr(metric, "describe"):
            (family,) = metric.describe()
            name = family.name + "_total" * (family.type == "counter")
            lines.append(f"| `{name}` | {family.type} | {', '.join(metric._labelnames)} | {family.documentation} |")
    lines += ["", "## Stages", "", "The values of the label `stage` of `deadpan_stage_seconds`.", ""]
    lines += ["| Stage | One observation is |", "|---|---|"]
    lines += [f"| `{stage}` | {description} |" for stage, description in STAGE_DESCRIPTIONS.items()]
    return "\n".join(lines) + "\n"


def render_generated_files():
    parts = plan_repository(TrainedModel("default"), settings.BuildSettings(device="cpu"), "default")
    return {
        ROOT / "docs" / "settings.md": render_settings_page(),
        ROOT / "docs" / "recipes.md": render_recipe_reference(NOTICE),
        ROOT / "docs" / "metrics.md": render_metrics_page(),
        ROOT / "docker" / "grafana" / "dashboards" / "deadpan.json": render_dashboard(),
        **{ROOT / "triton_models" / part.graph.name / "config.pbtxt": part.config for part in parts},
    }


if __name__ == "__main__":
    for path, content in render_generated_files().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8")
