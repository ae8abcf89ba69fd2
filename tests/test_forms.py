"""Every form that MCP elicitation allows is accepted, and values are held to it."""

import pytest

from schemas import forms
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
