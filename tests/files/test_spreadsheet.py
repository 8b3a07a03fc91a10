import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.files.reader import read_records
from deadpan.files.spreadsheet import escape_cell, unescape_cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@ana hi", "\t=1", " =1", "＝1", "1234567890123456789", "007"])
def test_a_cell_that_a_spreadsheet_would_interpret_gets_an_apostrophe(text):
    assert escape_cell(text) == f"'{text}"


@given(st.text("'=@ -0a1\t\n"))
def test_unescaping_restores_any_text(text):
    assert unescape_cell(escape_cell(text)) == text


def test_table_reader_removes_only_an_escaping_apostrophe(tmp_path):
    (tmp_path / "posts.csv").write_text("id,text\n'007,'@ana sure\n8,'tis fine\n")
    posts = [record.content for record in read_records(tmp_path / "posts.csv")]
    assert [(post.id, post.text) for post in posts] == [("007", "@ana sure"), ("8", "'tis fine")]
