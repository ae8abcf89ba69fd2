"""Whatever comes from outside gives a value or a refusal. The shell matcher's turn is in tests/policy."""

import io
import json
from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st

from bide import BideError
from executors.stdio import read_line
from orchestrator import intake
from orchestrator.display.cards import describe_field
from schemas import forms, wire
from schemas.typed import read_answer

WORDS = ["string", "integer", "number", "boolean", "array", "object", "null", "date", "date-time", "uri", "password"]
WORDS += ["#/$defs/a", "(", "", "0001-01-01T00:00:00+23:00", "1,5", "1e999", "a=1", "a=[", "y", "\ud800"]
KEYWORDS = ["type", "enum", "enumNames", "oneOf", "anyOf", "const", "items", "default", "format", "title", "pattern"]
KEYWORDS += ["minimum", "multipleOf", "maxLength", "$ref", "description", "not", "$id", "$schema", "a"]
texts = st.sampled_from(WORDS) | st.text(max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | texts
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner, max_size=3),
    max_leaves=6,
)
fields = st.builds(
    lambda type, more: type | more,
    st.sampled_from([{}, *({"type": word} for word in WORDS[:5])]),
    st.dictionaries(st.sampled_from(KEYWORDS), values, max_size=2),
)
thorough = settings(max_examples=max(400, settings().max_examples))


@st.composite
def protocol_lines(draw):
    type, model = draw(st.sampled_from(sorted(wire.LINES.items())))
    keys = st.sampled_from(sorted(model.model_fields))
    return json.dumps(draw(st.dictionaries(keys, values, max_size=4)) | {"type": type}).encode()


@thorough
@given(protocol_lines() | st.binary() | values.map(lambda value: json.dumps(value).encode()))
def test_a_line_of_the_stdio_protocol(line):
    try:
        assert read_line(line).type == json.loads(line)["type"]
    except BideError as error:
        assert error.message.encode().startswith(b"The program's line")


@thorough
@given(fields, fields, values, texts)
@example({"type": "number", "multipleOf": 0.1}, {}, 10**400, "")
@example({"type": "string", "pattern": "a{99999999999999999999}"}, {}, "", "")
def test_a_form_and_its_answers(field, definition, value, typed):
    with suppress(BideError):
        form = forms.flatten({"properties": {"a": field}, "$defs": {"a": definition}})
        assert describe_field(forms.fields(form)[0]).plain.startswith("a ")
        for answer in (dict, lambda: {"a": value}, lambda: read_answer(form, [typed])):
            with suppress(BideError):
                filled = forms.fill(form, answer())
                assert forms.fill(form, filled) == filled


@thorough
@given(
    st.lists(st.sampled_from(["title", "data", "after", "labels", *'",;\r\n\t{}[]:1\0\ufeff ']), max_size=25).map(
        "".join
    )
)
def test_a_file_of_tickets(text):
    try:
        for row in intake.read_rows(io.BytesIO(text.encode()), "The file"):
            assert isinstance(intake.options_of(row, {"data": {}, "labels": [], "after": []})["data"], dict)
    except BideError as error:
        assert error.message.startswith("The file")
