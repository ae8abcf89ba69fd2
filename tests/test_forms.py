"""Every form that MCP elicitation allows is accepted, and values are held to it."""

import pytest

from schemas.forms import forms
from schemas.forms.typed import read_entries
from support.steps import refused

TITLED = [{"const": "r", "title": "Red"}, {"const": "b", "title": "Blue"}]


def form_of(field):
    return forms.flatten({"type": "object", "properties": {"x": field}, "required": ["x"]})


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "string", "minLength": 2, "maxLength": 3}, "abc", "abcd"),
        ({"type": "string", "pattern": "^a"}, "ab", "ba"),
        ({"type": "string", "format": "email"}, "ops@example.com", "ops"),
        ({"type": "string", "format": "uri"}, "https://example.com", "example"),
        ({"type": "string", "format": "date"}, "2030-01-31", "2030-02-31"),
        ({"type": "string", "format": "date-time"}, "2030-01-31T09:00:00Z", "soon"),
        ({"type": "number", "minimum": 0.5}, 0.5, 0.25),
        ({"type": "integer", "maximum": 9}, 9, True),
        ({"type": "boolean"}, False, "no"),
        ({"type": "string", "enum": ["r", "b"], "enumNames": ["Red", "Blue"]}, "r", "Red"),
        ({"type": "string", "oneOf": TITLED}, "b", "g"),
        ({"type": "array", "items": {"type": "string", "enum": ["r", "b"]}, "maxItems": 1}, ["r"], ["r", "b"]),
        ({"type": "array", "items": {"anyOf": TITLED}}, ["r", "b"], ["g"]),
        ({"enum": [True, False]}, False, 0),
        ({"enum": ["none", 1, True]}, 1, "1"),
        ({"type": "number", "multipleOf": 0.01}, 19.99, 19.995),
        ({"type": "integer", "multipleOf": 5}, 10**30, 10**30 + 1),
        ({"type": ["string", "null"]}, "a", 1),
        ({"type": ["string", "null"]}, None, False),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, None, "1"),
        ({"type": ["string", "null"], "enum": ["a"]}, "a", None),
        ({"type": "number", "maximum": 5}, 5, float("nan")),
        ({"type": "number", "minimum": 5}, 5, float("inf")),
        ({"type": "string", "pattern": "^([A-Za-z0-9]+ ?)*$"}, "A report", "Quarterly report for the team in Berlin."),
        ({"type": "string", "pattern": "^(a|aa)+$"}, "aaa", "a" * 5000 + "!"),
    ],
)
def test_a_field_takes_what_fits_and_names_itself_otherwise(field, good, bad):
    assert forms.fill(form_of(field), {"x": good}) == {"x": good}
    with refused("invalid_answer", "^x: "):
        forms.fill(form_of(field), {"x": bad})


def test_a_default_is_checked_only_when_it_is_used():
    form = form_of({"type": "integer", "minimum": 1, "default": 0})
    assert forms.fill(form, {"x": 2}) == {"x": 2}
    with refused("invalid_answer", "minimum"):
        forms.fill(form, {})


@pytest.mark.parametrize(
    "field",
    [{"type": "object"}, {"type": "array"}, {"type": "text"}, {"type": "string", "$ref": "#/nowhere"}, True],
)
def test_a_form_that_is_not_flat_is_refused(field):
    with refused("invalid_input", "The form is not valid"):
        form_of(field)


def test_a_wrong_password_is_not_echoed():
    with refused("invalid_answer") as caught:
        forms.fill(form_of({"type": "string", "format": "password", "minLength": 20}), {"x": "hunter2"})
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    ("field", "entry", "value"),
    [
        ({"enum": [True, False]}, "Yes", True),
        ({"enum": [True, False]}, "false", False),
        ({"enum": [True, False]}, [1], False),
        ({"type": "integer", "format": "password"}, " 4711 ", 4711),
        ({"type": "string", "format": "password"}, " 4711 ", " 4711 "),
        ({"type": ["string", "null"]}, " ", None),
        ({"type": "array", "items": {"anyOf": TITLED}}, [1, 0], ["r", "b"]),
        ({"type": "array", "items": {"anyOf": TITLED}}, [], []),
    ],
)
def test_what_is_typed_or_picked_is_read_as_the_fields_type(field, entry, value):
    (read,) = read_entries(form_of(field), [entry]).values()
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize("typed", ["47,11", "hunter2", "99999"])
def test_a_wrong_number_in_a_password_field_is_not_echoed(typed):
    with refused("invalid_answer") as caught:
        read_entries(form_of({"type": "integer", "format": "password", "maximum": 9999}), [typed])
    assert typed not in caught.value.message
