import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.errors import DeadpanError
from deadpan.files.reader import read_labelled_posts, read_records
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import validate_post
from deadpan.schemas.record import Rejection
from deadpan.settings import InputSettings

ID = "1234567890123456789"
ROWS = [
    {"id": int(ID), "text": "fine, é", "labels": {"sarcastic": True}},
    {"id": "b", "text": "no", "labels": {"sarcastic": False}},
]
LINES = "\n".join(map(json.dumps, ROWS))
FILES = {
    "clean.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "no-suffix": LINES,
    "clean.csv": f'id,text,sarcastic\n{ID},"fine, é",1\nb,no,0\n',
    "excel.csv": f"\ufeffMy posts;;\r\n\r\nID;Text;Sarcastic\r\n{ID};fine, é;TRUE\r\n;;\r\nb;no;FALSE\r\n",
    "typed.tsv": f"Id\tTEXT\tsarcastic\n{ID}\tfine, é\tyes\nb\tno\tNo",
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_posts(tmp_path, name, zipped):
    path = tmp_path / (name + ".gz" * zipped)
    path.write_bytes(gzip.compress(FILES[name].encode()) if zipped else FILES[name].encode())
    rows = [(post.id, post.text, labels.sarcastic) for post, labels in read_labelled_posts(path)]
    assert rows == [(ID, "fine, é", True), ("b", "no", False)]


def test_rows_without_an_id_get_their_line_number(tmp_path):
    (tmp_path / "lines.txt").write_text("one, two\n\nthree\n")
    rows = [(record.content.id, record.content.text) for record in read_records(tmp_path / "lines.txt")]
    assert rows == [("1", "one, two"), ("3", "three")]


def test_invalid_row_does_not_affect_other_rows(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{"id": 1}\n{"id": \n{"id": "\xff"}\n{"id": 4, "text": "a"}\n')
    assert [isinstance(record.content, Rejection) for record in read_records(tmp_path / "a.jsonl")] == [
        False,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,tweet,sarcastic\nx,y,1\n", "`text` column"),
        ("a.csv", b"text,Text\nx,y\n", "more than one"),
        ("a.csv", b'id,text\n1,"open\n2,b\n', "quote"),
        ("a.csv", "id,text\n".encode("utf-16"), "UTF-16"),
        ("a.csv", b"id,text\n1.23457E+18,a\n", "rounded"),
        ("a.csv", b"text,sarcastic\na,maybe\n", "line 2: labels.sarcastic"),
        ("a.json", b'[{"id": 1},', "never closed"),
        ("a.jsonl.gz", gzip.compress(b'{"id": 1}\n' * 99)[:-12], "ended before"),
    ],
)
def test_ambiguous_file_error_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DeadpanError, match=cause):
        list(read_labelled_posts(tmp_path / name))


@given(st.lists(st.text('ab ,;"\t\né', min_size=1).map(lambda text: f"x{text}"), max_size=5), st.sampled_from(",;\t"))
def test_csv_round_trip(tmp_path_factory, texts, delimiter):
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(table.getvalue(), "utf-8")
    assert [post.text for post, _ in read_labelled_posts(path)] == texts


def read_posts(tmp_path, name, content, *columns):
    (tmp_path / name).write_text(content)
    mapping = InputSettings(column=list(columns)).load_mapping()
    return [post for post, _ in read_labelled_posts(tmp_path / name, mapping=mapping)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "id,type,body\n1,text,hello\n2,image,bye\n",
            "line 1: no `text` column among: id, type, body.*column=",
        ),
        ("a.csv", ",type,body\n\n0,text,hello\n", "line 1: no `text` column"),
        ("a.csv", "key,type,body\nid,text,hello\n", "line 1: no `text` column"),
        ("a.csv", "body\nhello\ntext\nbye\n", "line 1: no `text` column among: body"),
        ("a.csv", "body\nCall, text, or email me\n", "no `text` column"),
        ("a.csv", "Export\nid,body\n1,hello\n", "line 2: no `text` column among: id, body"),
        ("a.csv", 'id,text\n1,"great\n2,fine\n3,a 5 inch"\n', "line 2: a quote is unbalanced.*line 4.*double"),
        ("a.csv", "id,text\n1,first line\nsecond line\n", "line 3: the row ends before `text`"),
        ("a.tsv", 'id\ttext\n1\t"great\n\n2\tfine"\n', "line 2: a quote is unbalanced"),
        ("a.tsv", 'text\n"great\nfine"\n', "line 2: a quote is unbalanced"),
        ("piped", "id,body\n1,hello\n", "line 1: no `text` column among: id, body"),
        ("piped", "author,body\nsam,hello\n", "line 1: this may be a post or a table's header"),
        ("piped", "author, text\nsam, hello\n", "line 1: this may be a post or a table's header"),
        ("piped", "My export\n\nid,text\n1,hello\n", "line 3: this may be a post or a table's header"),
        ("a.json", '[\n{"text": "a"},\n{"text": }\n]', "line 3: item 2 is not JSON"),
        (
            "a.jsonl",
            '{"id": 1, "body": "private"}\n{"id": 2, "Text": "private"}\n',
            "fields are: id, body, Text. .*column=",
        ),
        ("a.jsonl", '{"id": 1, "comment": {"body": "private"}}\n{"id": 1, "deleted": true}', "id, comment.body"),
    ],
)
def test_misreadable_file_is_refused_with_its_line_and_remedy(tmp_path, name, content, message):
    with pytest.raises(DeadpanError, match=message) as raised:
        read_posts(tmp_path, name, content)
    assert "private" not in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [
        "Call, text, or email me\n",
        "Call, text, or email me\nNo, thanks\n",
        "call,text,email",
        "text\n",
        "photo; text; media",
    ],
)
def test_sentence_with_a_column_name_is_a_post(tmp_path, content):
    assert [post.text for post in read_posts(tmp_path, "piped", content)] == content.splitlines()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("piped", "author,text\nsam,hello\n"),
        ("piped", "id, text\n1, hello\n"),
        ("a.txt", "author\ttext\nsam\thello\n"),
        ("a.csv", "Export\nMade on,Monday\n\nid,text\n1,hello\n"),
        ("a.csv", "Export,\nauthor,text\nsam,hello\n"),
        ("a.csv", "text\nhello\n"),
        ("a.csv", 'text,"two\nlines",id\nhello,a,1\n'),
    ],
)
def test_header_is_found(tmp_path, name, content):
    assert [post.text for post in read_posts(tmp_path, name, content)] == ["hello"]


@given(st.lists(st.text('ab "', min_size=1).filter(lambda text: text.count('"') % 2), max_size=5), st.booleans())
def test_unquoted_tsv_keeps_its_rows(tmp_path_factory, texts, is_text_last):
    rows = [("id", "text"), *enumerate(texts)]
    content = "".join(f"{id}\t{text}\n" if is_text_last else f"{text}\t{id}\n" for id, text in rows)
    assert [post.text for post in read_posts(tmp_path_factory.getbasetemp(), "a.tsv", content)] == texts


def test_quoted_tsv_cell_may_span_lines(tmp_path):
    posts = read_posts(tmp_path, "a.tsv", 'id\ttext\n1\t"one\n""two"""\n2\tthree\n')
    assert [post.text for post in posts] == ['one\n"two"', "three"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Key,text,Body Text,Reply To,photo,label\n7,other,hello,first,https://a.example/b,1\n"),
        ("piped", "Key;text;Body Text;Reply To;photo;label\n7;other;hello;first;https://a.example/b;1\n"),
        (
            "a.jsonl",
            '{"Key": 7, "text": "other", "Body Text": "hello", "Reply To": "first", "photo": "https://a.example/b", '
            '"label": 1}',
        ),
    ],
)
def test_columns_are_named(tmp_path, name, content):
    columns = ["id=Key", "text=Body Text", "context=Reply To,media=photo", "sarcastic=label"]
    (post,) = read_posts(tmp_path, name, content, *columns)
    assert (post.id, post.text, post.context, post.media[0].url) == ("7", "hello", ["first"], "https://a.example/b")
    assert post.parse_labels().sarcastic


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("a.csv", ["body"], "FIELD=NAME"),
        ("a.csv", ["txt=body"], "FIELD=NAME"),
        ("a.csv", ["text=a", "text=b"], "twice"),
        ("a.csv", ["text=bdy"], "no `bdy` column among: key, body"),
        ("a.csv", ["text=body", "id=ky"], "no `ky` column among: key, body"),
        ("a.jsonl", ["text=bdy"], "fields are: key, body"),
        ("a.jsonl", ["text=body", "id=ky"], "line 1: id: Field required"),
    ],
)
def test_wrong_column_is_refused(tmp_path, name, columns, message):
    content = "key,body\n1,hello\n" if name == "a.csv" else '{"key": 1, "body": "hello"}'
    with pytest.raises(DeadpanError, match=message):
        read_posts(tmp_path, name, content, *columns)


def test_columns_are_read_from_the_environment(monkeypatch):
    monkeypatch.setenv("DEADPAN_COLUMN", "text=body,id=key")
    assert InputSettings.from_environment().load_mapping().columns == {"text": "body", "id": "key"}


@pytest.mark.parametrize(
    ("expressions", "message"), [({"text": "comment.bdy"}, "no record has text"), ({"when": "typ"}, "Check `when`")]
)
def test_typo_in_a_mapping_fails_the_run(tmp_path, expressions, message):
    (tmp_path / "a.jsonl").write_text('{"type": 1, "comment": {"body": "hello"}}')
    with pytest.raises(DeadpanError, match=message) as raised:
        list(read_records(tmp_path / "a.jsonl", mapping=FieldMapping(expressions)))
    assert "type, comment.body" in str(raised.value)


def test_file_of_deletes_has_no_error(tmp_path):
    assert read_posts(tmp_path, "a.jsonl", '{"id": 1, "deleted": true}')[0].deleted


def test_half_an_emoji_is_removed_from_every_field(tmp_path):
    (post,) = read_posts(tmp_path, "a.json", r'[{"text": "a", "lang": "en\ud83d", "meta": {"b\ud83d": ["c\ud83d"]}}]')
    assert (post.lang, post.meta) == ("en", {"b": ["c"]})
    assert validate_post({"id": 1, "meta": {"b": "c\ud83d"}}).meta == {"b": "c"}


def test_repeated_column_is_kept_in_meta(tmp_path):
    assert read_posts(tmp_path, "a.csv", "text,note,note\nhello,a,b\n")[0].meta == {"note": "a", "note_3": "b"}
