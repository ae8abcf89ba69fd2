"""Typed values are forgiven where only one reading is possible."""

import pytest

from schemas.forms import forms
from schemas.forms.typed import read_answer, read_edits
from support.steps import refused

TEXT, BOOLEAN, NUMBER = {"type": "string"}, {"type": "boolean"}, {"type": "number"}
TITLED = {"oneOf": [{"const": "eu", "title": "Western Europe"}, {"const": "us", "title": "America"}]}
LIST = {"type": "array", "items": TEXT}
SEVERAL = {"type": "array", "items": {"enum": ["red", "blue", "black, matt"]}}


def answer(field, *words):
    form = forms.flatten({"properties": {"it": field}, "required": ["it"]})
    return forms.fill(form, read_answer(form, words))["it"]


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        (LIST, "a, b，c,", ["a", "b", "c"]),
        (LIST, "\ufeffa, b\r\n\r\n c\r\n", ["a, b", "c"]),
        (LIST, 'it=["a, b"]', ["a, b"]),
        (LIST, "[urgent] x=1", ["[urgent] x=1"]),
        (BOOLEAN, "Yes", True),
        (BOOLEAN, " n ", False),
        (BOOLEAN, "是", True),
        (NUMBER, " １２ ", 12),
        (NUMBER, "IT=−1.5", -1.5),
        ({"type": "integer"}, "3.0", 3),
        ({"enum": ["Yes", "No"]}, "y", "Yes"),
        ({"enum": ["a", "A"]}, "A", "A"),
        ({"enum": [1, 2]}, "2", 2),
        (TITLED, "western  EUROPE", "eu"),
        (SEVERAL, "Red， blue,red", ["red", "blue"]),
        (SEVERAL, "black, matt", ["black, matt"]),
        (SEVERAL, "it=", []),
        (TEXT, " 007 ", "007"),
        (TEXT, "https://example.com/?a=b", "https://example.com/?a=b"),
        (TEXT | {"format": "password"}, " as typed ", " as typed "),
        (TEXT | {"format": "password"}, "c2VjcmV0==", "c2VjcmV0=="),
    ],
)
def test_one_possible_reading_is_taken(field, typed, value):
    found = answer(field, typed)
    assert found == value and type(found) is type(value)


@pytest.mark.parametrize(
    ("field", "words", "saying"),
    [
        (NUMBER, ["1,234"], "thousands or decimals"),
        (NUMBER, ["nan"], "Give a number"),
        (BOOLEAN, ["maybe"], "yes or no"),
        ({"enum": ["ab", "AB"]}, ["Ab"], "fits two options"),
        (TEXT, ["itt=x"], "Did you mean 'it'"),
        (TEXT, ["it=x", "it=y"], "given twice"),
    ],
)
def test_a_doubtful_value_is_refused_with_the_cause(field, words, saying):
    with refused("invalid_answer", saying):
        answer(field, *words)


def test_a_plain_question_takes_any_words():
    assert read_answer(None, ["x=1", "and", "y=2"]) == {"text": "x=1 and y=2"}


def test_an_edit_is_read_as_the_type_that_the_argument_has():
    args = {"text": "", "flag": False, "count": 1, "items": []}
    edits = read_edits(args, ["text=1", "flag=yes", "count=1", "items=[1]"])
    assert edits == {"text": "1", "flag": True, "count": 1, "items": [1]}
