import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from minutebook_events.plain_text import decode_text, text_in

TEXTS = [
    ("cp1251", "Счёт за март оплачен полностью."),
    ("cp1251", "имя;город;сумма\r\nИван;Москва;120\r\nОльга;Казань;85\r\n"),
    ("koi8-r", "Завтра утром мы встретимся в офисе."),
    ("cp1250", "Zítra ráno se sejdeme v kanceláři a probereme smlouvu."),
    ("cp1250", "Dziękuję za wiadomość."),
    ("cp1252", "Grüße aus Köln"),
    ("cp1252", "Le déjeuner coûte 12 €."),
    ("cp1252", "It’s £5 – a bargain."),
    ("cp1252", "Perché è così?"),
    ("cp1252", "Où ça?"),
    ("cp1252", "A naïve résumé"),
    ("cp1253", "Καλημέρα σας"),
    ("cp1254", "Işık çok güzel."),
    ("gbk", "三月份的账单已经付清。"),
    ("big5", "謝謝您的來信。"),
    ("cp932", "三月の請求書は支払い済みです。"),
    ("cp949", "내일 아침 사무실에서 논의하겠습니다."),
    ("utf-16", "三月份的账单已经付清。"),
    ("utf-16-le", "Счёт за март оплачен полностью."),
]


@pytest.mark.parametrize("media_type", ["text/plain", "application/vnd.ms-excel", "text/csv; charset=utf-8"])
@pytest.mark.parametrize(("encoding", "text"), TEXTS)
def test_text_is_read_as_it_was_written_whatever_type_the_browser_gave_it(encoding, text, media_type):
    assert text_in(text.encode(encoding), media_type) == decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize("bad", [b"\xff", b"\xe9", b"\xe2\x82"])
@pytest.mark.parametrize("text", ["Café", *(text for _, text in TEXTS)])
def test_a_bad_byte_in_utf_8_costs_one_character(text, bad):
    assert text_in(text[:2].encode() + bad + text[2:].encode(), "text/plain") == f"{text[:2]}\ufffd{text[2:]}"


def test_a_few_letters_are_found_among_much_ascii():
    rows = "17,bolt,40\n" * 30_000
    text = f"{rows}18,Счёт за март оплачен,5\n{rows}"

    assert text_in(text.encode("cp1251"), "text/csv") == text


@pytest.mark.parametrize(
    ("charset", "encoding", "text"),
    [
        ("windows-1251", "cp1251", "Я"),
        ('"Windows-1252"', "cp1252", "A naïve résumé"),
        ("macintosh", "mac-roman", "Café"),
        ("ISO-8859-1", "cp1252", "“5 €”"),
        ("Shift_JIS", "cp932", "①の件"),
        ("us-ascii", "utf-8", "Café"),
        ("windows-1252", "utf-8-sig", "Café"),
    ],
)
def test_a_stated_charset_is_believed_unless_the_bytes_rule_it_out(charset, encoding, text):
    assert text_in(text.encode(encoding), f"text/plain; charset={charset}") == text


def test_random_bytes_are_not_text():
    assert not any(text_in(random.Random(seed).randbytes(300), "application/zip") for seed in range(20))


@given(st.binary(), st.sampled_from(["", "utf-7", "utf-16", "unicode_escape", "idna", "hex", "gbk"]))
def test_any_bytes_give_text_that_can_be_stored(data, charset):
    for text in (decode_text(data, f"text/plain; charset={charset}"), text_in(data, f"text/plain; charset={charset}")):
        assert text is None or text.encode().decode() == text


@given(st.text(st.characters(exclude_categories=("Cc", "Cs"), exclude_characters="\ufeff")))
def test_utf_8_is_never_taken_for_anything_else(text):
    assert text_in(text.encode(), "") == text
