"""The Grafana dashboard. `make generated` writes it to docker/grafana/dashboards."""

from grafana_foundation_sdk.builders import dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DataSourceRef


def build_rate_query(metric, by=""):
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def build_quantile_query(quantile, histogram, by=""):
    labels = ", ".join(filter(None, ["le", by]))
    return f"histogram_quantile({quantile}, {build_rate_query(f'{histogram}_bucket', labels)})"


def build_ratio_query(numerator, denominator, by=""):
    return f"{build_rate_query(numerator, by)} / {build_rate_query(denominator, by)}"


SCORED = 'deadpan_posts_total{outcome="scored"}'
EMOTIONS = "deadpan_emotions_total"
EMOTION_FRACTION = f"{build_rate_query(EMOTIONS, 'emotion')} / scalar({build_rate_query(EMOTIONS)})"
MEAN_SCORE = "deadpan_sarcasm_probability_sum", "deadpan_sarcasm_probability_count"

# By row: each panel's title, unit, and queries by their legends.
ROWS = {
    "Flow": [
        ("Throughput", "ops", {"{{outcome}}": build_rate_query("deadpan_posts_total", "outcome")}),
        ("Lag", "short", {"{{topic}}": "sum by (topic) (max by (topic, partition) (deadpan_consumer_lag))"}),
        ("Verdict age", "s", {f"p{n}": build_quantile_query(n / 100, "deadpan_verdict_age_seconds") for n in (50, 99)}),
        ("Time per stage, p95", "s", {"{{stage}}": build_quantile_query(0.95, "deadpan_stage_seconds", "stage")}),
        (
            "Cache hits",
            "percentunit",
            {"hits": build_ratio_query('deadpan_cache_lookups_total{result="hit"}', "deadpan_cache_lookups_total")},
        ),
        ("Workers blocked by an outage", "short", {"{{server}}": "sum by (server) (deadpan_outage)"}),
    ],
    "Rejected and skipped": [
        ("Dead letters", "ops", {"{{code}}": build_rate_query("deadpan_dead_letters_total", "code")}),
        ("Skipped media and context", "ops", {"{{code}}": build_rate_query("deadpan_skipped_parts_total", "code")}),
        ("Redis errors", "ops", {"errors": build_rate_query("deadpan_cache_errors_total")}),
    ],
    "Verdicts": [
        ("Sarcasm rate", "percentunit", {"flagged": build_ratio_query("deadpan_sarcastic_posts_total", SCORED)}),
        (
            "Emotion mix",
            "percentunit",
            {"{{emotion}}": EMOTION_FRACTION},
        ),
        (
            "Score drift",
            "percentunit",
            {
                "mean": build_ratio_query(*MEAN_SCORE),
                "mean over a day": build_ratio_query(*MEAN_SCORE).replace("$__rate_interval", "1d"),
                "p90": build_quantile_query(0.9, "deadpan_sarcasm_probability"),
            },
        ),
        ("Workers by model", "short", {"{{model}}": "sum by (model) (deadpan_model_info)"}),
    ],
    "Languages": [
        ("Posts by language", "ops", {"{{lang}}": build_rate_query("deadpan_language_posts_total", "lang")}),
        (
            "Sarcasm rate by language",
            "percentunit",
            {
                "{{lang}}": build_ratio_query(
                    "deadpan_language_sarcastic_posts_total", "deadpan_language_posts_total", "lang"
                )
            },
        ),
        ("Uncertain verdicts", "ops", {"{{reason}}": build_rate_query("deadpan_uncertain_posts_total", "reason")}),
    ],
    "Triton": [
        (
            "Time in the queue",
            "µs",
            {"{{model}}": build_ratio_query("nv_inference_queue_duration_us", "nv_inference_request_success", "model")},
        ),
        (
            "Batch size",
            "short",
            {"{{model}}": build_ratio_query("nv_inference_count", "nv_inference_exec_count", "model")},
        ),
        ("GPU use", "percentunit", {"{{gpu_uuid}}": "avg by (gpu_uuid) (nv_gpu_utilization)"}),
    ],
}


def render_dashboard():
    source = DataSourceRef(type_val="prometheus", uid="${source}")
    board = dashboard.Dashboard("deadpan").uid("deadpan").refresh("10s").time("now-1h", "now")
    board.with_variable(dashboard.DatasourceVariable("source").label("Prometheus").type("prometheus"))
    for row, panels in ROWS.items():
        board.with_row(dashboard.Row(row))
        for title, unit, queries in panels:
            panel = (
                timeseries.Panel()
                .title(title)
                .unit(unit)
                .min(0)
                .datasource(source)
                .span(6 if len(panels) == 4 else 8)
                .height(8)
            )
            for ref_id, (legend, query) in zip("ABC", queries.items(), strict=False):
                panel.with_target(prometheus.Dataquery().ref_id(ref_id).expr(query).legend_format(legend))
            board.with_panel(panel)
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"
