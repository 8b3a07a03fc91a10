import pytest

from deadpan.preprocessing.cues import find_cues
from deadpan.preprocessing.obfuscation import is_obfuscated
from deadpan.preprocessing.tags import remove_label_tags
from deadpan.preprocessing.text import prepare_text


def prepare(text):
    return prepare_text(text, {})


@pytest.mark.parametrize(
    ("html", "plain"),
    [
        ("<p>one</p><p>two<br />three<BR>four</p>", "one two three four"),
        ("<p>a &lt; b &amp;&amp; I &lt;3 it, &quot;really&quot;</p>", 'a < b && I <3 it, "really"'),
        ("<p>a < b and I <3 it</p>", "a < b and I <3 it"),
        ("so <em>very</em> <strong>good</strong>", "so very good"),
        ('<p>see <a href="https://a.example/x?a=1&amp;b=>2">the notes</a></p>', "see the notes"),
        (
            '<p><a href="https://a.example/long"><span class="invisible">https://</span>'
            '<span class="ellipsis">a.example/lo</span><span class="invisible">ng</span></a> wow</p>',
            "https://a.example/long wow",
        ),
        ('<p class="quote-inline">RE: <a href="https://a.example/1">https://a.example/1</a></p><p>wow</p>', "wow"),
        ("<!-- SC_OFF --><div class='md'><p>wow</p>\n</div><style>p {}</style>", "wow"),
        ('<p>wow <img alt="🙄" src="a.png"> <img alt="a cat" src="b.png"></p>', "wow 🙄"),
        ("<blockquote>\n<p>one\ntwo /s</p><p>three</p></blockquote><p>wow</p>", "> one two /s\n> three\nwow"),
        ("<p>&gt; quoted<br>wow</p>", "> quoted\nwow"),
        ("<p>so good </s></p>", "so good /s"),
        ("<p>cut off <span", "cut off <span"),
    ],
)
def test_html_is_prepared_as_its_plain_text(html, plain):
    assert prepare(html) == prepare(plain)


@pytest.mark.parametrize(
    "text",
    [
        "I <3 you", "a < b and c > d", "if a<b and c>d", "use the <b> tag", "List<String> names",
        ">_< ouch", ">:( no", ">50% agree", ">!a spoiler!<", "a -> b",
        "mail a@b.co or first.last@example.com", "it is ok.so what", "run setup.py and Node.js", "v1.2.3, e.g. this",
        "at 10:30:15 or 1:100:5", "std::fire::run", "so :blobcat_wave:", "#blessed #NASA #sOfUnNy C#Sharp", "you/them",
        "Я просто обожаю ждать, а сор", "Καλημέρα, τι κάνεις", "Купил новый iPhone в Москве", "nasılsın canım",
        "🅰 grade",
    ],
)  # fmt: skip
def test_ordinary_text_is_unchanged(text):
    prepared = prepare(text)
    assert (prepared.model_input, prepared.quotation, prepared.has_own_words) == (text, "", True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@a-b.bsky.social, hi", "@user, hi"),
        ("hi @a_b@my-host.example.", "hi @user."),
        ("<@123> <@!456> <@&789> <@U0A1|sam> <!here> hi", "@user hi"),
        ("&lt;@U0A1&gt; in <#C12|sarcasm>", "@user in #channel"),
        ("<@123>hi <@456>, it is <@789>'s", "@user hi @user, it is @user's"),
        ("![](https://a.example/b.png)", "http"),
        ("thanks /u/some-one and u/other_one!", "thanks @user and @user!"),
        ("see example.com.", "see http."),
        ("see Example.COM and news.bbc.co.uk", "see http and http"),
        ("see youtu.be/abc?t=1, then", "see http, then"),
        ("wait...example.com/a", "wait...http"),
        ("(see https://a.example/wiki/A_(b))", "(see http)"),
        ('"https://a.example/путь?!', '"http?!'),
        ("https://a.example/a!!!wow", "http!!!wow"),
        ("www.a.example/a🙃", "http 🙃"),
        ("https://a.example/@sam/1#top。好", "http。好"),
        (
            "[the notes](https://a.example/x) and <https://a.example|more> <https://a.example>",
            "the notes and more http",
        ),
        ("fine:rolling_eyes::upside_down_face:", "fine 🙄 🙃"),
        (":+1::skin-tone-3: :upside_down: :face_palm: :heart:", "👍 🙃 🤦 ❤"),
        ("<a:joy:123> <:custom:456>", "😂 :custom:"),
        ("#FeelingSad#NASALooksGreat #ÉtéChaud2027", "feeling sad NASA looks great été chaud 2027"),
        ("ǫᴜɪᴛᴇ ғᴜɴ, ᴛʜᴀɴᴋs", "quite fun, thanks"),
        ("І lоvе а gооd Μοnday, ѕо muсh", "I love a good Monday, so much"),
        ("привет, lоvе", "привет, love"),
        ("это хороший оpех", "это хороший оpех"),
        ("🅻🅾🆅🅴 i\u0336t\u0336", "love it"),
    ],
)
def test_platform_syntax_is_normalized(text, expected):
    assert prepare(text).model_input == expected


def test_split_hashtag_keeps_its_cue():
    assert find_cues(prepare("back at work #FeelingSad")) == ["hashtag"]


@pytest.mark.parametrize(
    ("text", "own_words", "quotation"),
    [
        ("> one\r\n>> two\r\n\r\nmine", "mine", "one two"),
        ("first\n >quoted @sam\nsecond", "first second", "quoted @user"),
        ("mine\n>>> one\ntwo", "mine", "one two"),
        ("> one /s\nmine", "mine", "one"),
    ],
)
def test_quoted_lines_are_separated(text, own_words, quotation):
    prepared = prepare(text)
    assert (prepared.model_input, prepared.quotation, prepared.has_sarcasm_tag) == (own_words, quotation, False)


def test_post_of_only_quoted_lines_is_scored_without_its_tag():
    prepared = prepare("> best day ever /s")
    assert (prepared.model_input, prepared.has_sarcasm_tag, prepared.has_own_words) == ("> best day ever", False, False)


@pytest.mark.parametrize(
    "text",
    [
        "> the bus is late\n\nlovely /s", "> the bus is late\n/s", '"Great" job /s', '"Great job" /s',
        "Sure, why not /s", "Oh no /s", "10/10 /s", "great (/s)", "great </s>", "<sarcasm>great</sarcasm>",
        "great /s https://a.example", "https://a.example /s", "great /s /j", "it's Sam's best, isn't it /s that's all",
        'a 5" screen /s or 6" wide', "what a great shutdown that was /s", "el mejor del mundo /s", "great ^/s",
        "<p>great /s</p><p>Next</p>",
        "Just what I needed /s", "Just what the world needs /s", "Well done to her /s", "Nothing to worry about /s",
    ],
)  # fmt: skip
def test_own_tag_counts(text):
    assert prepare(text).has_sarcasm_tag


@pytest.mark.parametrize(
    "text",
    [
        "example.com/a?next=/s", "www.a.example/#not", "[notes](https://a.example/#sarcasm)", "was <s>$50!</s> now $30",
        "was &lt;s&gt;$50 &lt;/s&gt; now $30", "1.5GB /s", "at 30 frames /s", "9.8 m /s", "dir *.txt /s",
        "run setup.exe /s", "xcopy a b /e /s", "shutdown /s /t 0", "use `foo /s` here", "```\nfoo /s\n```",
        "<p><code>foo /s</code></p>", "She said “so fun #sarcasm” to me", "he said 'that's great /s' and left",
        "il a dit « super /s »", "Thank you, no /s", "seriously [not /s]", "this isn't /s", "not even /s",
        "no #sarcasm", "is this /s", "end it with /s",
    ],
)  # fmt: skip
def test_other_use_of_a_tag_does_not_count(text):
    assert not prepare(text).has_sarcasm_tag


def test_label_tag_is_removed_from_html():
    html = '<p>fine <a href="https://a.example/tags/sarcasm">#<span>sarcasm</span></a></p>'
    assert remove_label_tags(html).strip() == "fine"
    assert remove_label_tags("was <s>$50!</s>") == "was <s>$50!</s>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 ju5t l0v3 w41t1ng 0n h0ld", True),
        ("gr3at j0b, t3am", True),
        ("th@nk$ for n0thing", True),
        ("i l o v e w a i t i n g", True),
        ("ʎɐp ʇsǝq ǝɥʇ", True),
        ("my PS5 and mp3 cost 5k at 10am on the 1st", False),
        ("the H1N1 vaccine is free for everyone", False),
        ("mail a@b.co now", False),
        ("so good!so fun", False),
        ("I got an A B C D grade on each of the tests", False),
        ("", False),
    ],
)
def test_obfuscation_is_detected(text, expected):
    assert is_obfuscated(prepare(text).normalized) == expected
