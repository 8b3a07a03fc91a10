from deadpan.preprocessing.image_text import extract_novel_text


def test_novel_text_excludes_lines_that_duplicate_the_caption():
    assert extract_novel_text("", "first line\nsecond") == "first line second"
    assert extract_novel_text("When the wifi dies", "WHEN THE WlFI\nDIES") == ""
    assert (
        extract_novel_text("my monday", "MY MONDAY\nbest decision of my whole life") == "best decision of my whole life"
    )
