"""Whatever comes from outside gives a value or a refusal. The shell matcher's turn is in tests/policy."""

import io
import json
from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from bide import BideError
from executors.stdio import read_line
from orchestrator.service import intake
from orchestrator.ui.display.cards import describe_field
from schemas import wire
from schemas.forms import forms
from schemas.forms.typed import read_answer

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
def test_any_form_and_answer_give_a_value_or_a_refusal(field, definition, value, typed):
    with suppress(BideError):
        form = forms.flatten({"properties": {"a": field}, "$defs": {"a": definition}})
        assert describe_field(forms.fields(form)[0]).plain.startswith("a ")
        for answer in (dict, lambda: {"a": value}, lambda: read_answer(form, [typed])):
            with suppress(BideError):
                filled = forms.fill(form, answer())
                assert forms.fill(form, filled) == filled


def optional(**keywords):
    return st.fixed_dictionaries({}, optional=keywords)


small = st.integers(-3, 3)
answers = st.none() | st.booleans() | small | st.sampled_from([0.5, 2.0, "", "a", "ab", "b", ["a"], ["a", "c"], []])
options = st.lists(st.sampled_from(["a", "b", 1, 2, 0.5, True, False]), min_size=1, max_size=3)
valid_fields = st.one_of(
    *(
        st.builds(lambda more, null, type=type: {"type": [type, "null"] if null else type} | more, more, st.booleans())
        for type, more in [
            ("string", optional(minLength=st.integers(0, 2), pattern=st.just("^a"), enum=st.just(["a", None]))),
            ("integer", optional(minimum=small, maximum=small, multipleOf=st.just(2))),
            ("number", optional(exclusiveMinimum=small, maximum=small)),
            ("boolean", optional(enum=st.just([True]))),
            ("array", optional(minItems=st.just(1)).map(lambda more: more | {"items": {"enum": ["a", "b"]}})),
        ]
    ),
    options.map(lambda values: {"enum": values}),
    options.map(lambda values: {"enum": [*values, None]}),
    st.just({"anyOf": [{"type": "integer"}, {"type": "null"}]}),
    st.just({"type": ["integer", "string"]}),
)


@thorough
@given(valid_fields, answers)
def test_a_valid_form_is_accepted_and_takes_exactly_what_json_schema_allows(field, value):
    form = forms.flatten({"properties": {"a": field}, "required": ["a"]})
    try:
        taken = forms.fill(form, {"a": value}) == {"a": value}
    except BideError:
        taken = False
    assert taken == Draft202012Validator(field).is_valid(value)


@thorough
@given(
    st.lists(st.sampled_from(["title", "data", "after", "labels", *'",;\r\n\t{}[]:1\0\ufeff ']), max_size=25).map(
        "".join
    )
)
def test_a_file_of_tickets(text):
    try:
        file = intake.read_tickets(io.BytesIO(text.encode()), "The file", {"data": {}, "labels": [], "after": []})
        assert all(isinstance(submission.fields["data"], dict) for submission in file.submissions)
    except BideError as error:
        assert error.message.startswith("The file")
