import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import jsonschema
from tests.support.commands import DEADPAN, parse_json_lines, run_deadpan


def test_each_record_gives_one_line_that_matches_its_schema(tiny_triton, tmp_path):
    (tmp_path / "posts.jsonl").write_text('{"id": 7, "text": "hello", "meta": NaN}\nnot json\n{"text": ""}\n')
    result = run_deadpan("score", tmp_path / "posts.jsonl", status=1, env={"DEADPAN_TRITON": tiny_triton.address})
    scored, rejected, blank = parse_json_lines(result.stdout)
    assert "NaN" not in result.stdout and [o["source"]["line"] for o in (scored, rejected, blank)] == [1, 2, 3]
    schemas = json.loads(run_deadpan("schema").stdout)
    post = {"id": 1, "text": None, "media": [{"url": "https://a.example/b"}]}
    for kind, value in [("verdict", scored), ("verdict", blank), ("dead_letter", rejected), ("post", post)]:
        jsonschema.validate(value, schemas[kind])
    assert not jsonschema.Draft202012Validator(schemas["post"]).is_valid({"text": "no id"})


def test_piped_input_is_scored_as_it_arrives(tiny_triton):
    command = [*DEADPAN, "score", "-", f"--triton={tiny_triton.address}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for number in (1, 2):
            process.stdin.write(b"hi\n")
            assert json.loads(process.stdout.readline())["post_id"] == str(number)
    assert process.returncode == 0


def test_terminal_table_ignores_markup_and_control_characters(tiny_triton, tmp_path):
    (tmp_path / "posts.txt").write_text("[bold]plain[/bold] \x1b[2J words\n")
    controller, terminal = pty.openpty()
    subprocess.run(
        [*DEADPAN, "score", tmp_path / "posts.txt", f"--triton={tiny_triton.address}"], stdout=terminal, check=True
    )
    os.close(terminal)
    output = b""
    with suppress(OSError):
        while chunk := os.read(controller, 4096):
            output += chunk
    assert b"verdict" in output and b"[bold]plain[/bold]" in output and b"\x1b[2J" not in output


def test_user_errors_print_one_line():
    for arguments, cause in [
        (["nonesuch.csv"], "no such file"),
        (["-", "--threshold=2"], "--threshold"),
        (["-", "--triton=localhost:1", "--precision=fp32"], "--precision has no effect with --triton"),
    ]:
        message = run_deadpan("score", *arguments, status=1).stderr
        assert cause in message and message.count("\n") == 1


def test_the_worker_imports_neither_torch_nor_transformers():
    code = "import sys, deadpan.cli.worker, deadpan.service.worker, deadpan.inference.triton; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "faust" in loaded and not {"torch", "transformers", "av", "PIL"} & set(loaded)


def test_filtered_events_are_counted_and_give_no_output(tiny_triton, tmp_path):
    (tmp_path / "mapping.toml").write_text('when = "text"')
    events = '{"id": 1}\n{"id": 2, "text": "hello"}\n{"id": 3}\n'
    result = run_deadpan("score", "-", stdin=events, triton=tiny_triton.address, mapping=tmp_path / "mapping.toml")
    assert [verdict["post_id"] for verdict in parse_json_lines(result.stdout)] == ["2"]
    assert "Events filtered by --mapping: 2" in result.stderr


def test_csv_output_keeps_the_columns_and_escapes_text(tiny_triton, tmp_path):
    rows = [["Key", "Body", "sarcastic"], ["1234567890123456789", '=SUM(1) é, "a"\nb', "1"], ["2", "@sam hi", "0", "x"]]
    with (tmp_path / "posts.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    arguments = ["--format=csv", "--column=text=Body", "--column=id=Key", f"--triton={tiny_triton.address}"]
    output = run_deadpan("score", tmp_path / "posts.csv", *arguments, status=1).stdout
    scored, rejected = csv.DictReader(io.StringIO(output))
    assert list(scored.values())[:3] == ["'1234567890123456789", '\'=SUM(1) é, "a"\nb', "1"]
    assert list(scored)[:3] == rows[0] and scored["verdict_sarcastic"] in ("true", "false")
    assert 0 <= float(scored["verdict_probability"]) <= 1 and scored["verdict_status"] == "scored"
    assert (rejected["Body"], rejected["column_4"], rejected["verdict_status"]) == ("'@sam hi", "x", "rejected")
    assert rejected["verdict_error"].startswith("line 4: invalid_row")
    # The output is valid input, and scoring it again replaces the verdict columns.
    (tmp_path / "scored.csv").write_text(output)
    assert next(csv.DictReader(io.StringIO(run_deadpan("score", tmp_path / "scored.csv", *arguments).stdout))) == scored


def test_csv_output_has_the_keys_of_every_json_record(tiny_triton):
    posts = '{"text": "a", "labels": {"sarcastic": true}}\n{"text": "b", "meta": {"score": -1}, "context": ["c"]}\n'
    output = run_deadpan("score", "-", stdin=posts, format="csv", triton=tiny_triton.address).stdout
    assert [row[:5] for row in csv.reader(io.StringIO(output))] == [
        ["text", "labels.sarcastic", "meta.score", "context", "verdict_post_id"],
        ["a", "true", "", "", "1"],
        ["b", "", "-1", '["c"]', "2"],
    ]


def test_table_can_be_written_to_a_pipe(tiny_triton):
    output = run_deadpan("score", "-", stdin="Call, text, or email me\n", format="table", triton=tiny_triton.address)
    assert "verdict" in output.stdout and "Call, text, or email me" in output.stdout


def test_run_with_nothing_to_score_fails(tiny_triton):
    result = run_deadpan("score", "-", stdin='{"id": 1, "body": "hello"}\n', status=1, triton=tiny_triton.address)
    assert "fields are: id, body" in result.stderr and "--column text=NAME" in result.stderr


def test_scoring_text_with_a_cached_export_imports_no_slow_optional_library(tiny_model):
    run_deadpan("score", "-", stdin="hello", model=tiny_model)
    report = run_deadpan("score", "-", stdin="hello", model=tiny_model, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "torch" in imported
    assert not imported & {"aiohttp", "av", "faust", "huggingface_hub", "PIL", "scipy", "sympy", "transformers"}
