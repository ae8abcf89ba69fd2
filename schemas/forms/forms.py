"""Validates forms and the answers to them. A form is a flat JSON Schema object, as in MCP elicitation."""

import json
from functools import lru_cache
from typing import Any, Literal

from schemas import sizes
from schemas.errors import BideError, suggest
from schemas.forms.validation import CannotCheck, first_problem
from schemas.text.cutting import beginning
from schemas.values import JsonObject, Value

TEXT_FORM: JsonObject = {
    "type": "object",
    "properties": {"text": {"type": "string", "minLength": 1}},
    "required": ["text"],
}
"""The form that is used for a question that has none."""
MASK = "********"
_EARLIER = "x-earlier"
_SCALARS = ("string", "number", "integer", "boolean")
_CAUSES = {
    "minLength": "it needs at least {} characters",
    "maxLength": "it can have at most {} characters",
    "minItems": "it needs at least {} items",
    "maxItems": "it can have at most {} items",
    "uniqueItems": "it has the same item twice",
}
_TYPE_OF = {str: "string", int: "number", float: "number", bool: "boolean"}


class Option(Value):
    """One of the choices that a field offers."""

    value: Any
    title: str


class FormField(Value):
    """One field of a form, with what a front end needs to show it."""

    name: str
    title: str
    description: str
    type: Literal["string", "number", "integer", "boolean", "array"]
    format: str | None
    options: tuple[Option, ...]
    minimum: int | float | None
    maximum: int | float | None
    required: bool
    nullable: bool
    default: Any
    """The default value, or None if the field has none."""
    earlier: Any = None
    """What was given last time, if the question is being asked again. Unlike a default, it is never sent unseen."""

    @property
    def to_begin_with(self) -> Any:
        """Return what its control shows at first."""
        return self.default if self.earlier is None else self.earlier

    @property
    def secret(self) -> bool:
        return self.format == "password"

    @property
    def choices(self) -> tuple[Option, ...]:
        """Return the options to show a person. A boolean with no options of its own offers yes and no."""
        if self.type == "boolean" and not self.options:
            return Option(value=True, title="yes"), Option(value=False, title="no")
        return self.options


def flatten(form: JsonObject) -> JsonObject:
    """Return the form with Pydantic's `$ref` and optional `anyOf` written out. Refuse a form that is not flat."""
    sizes.check_size(form, "The form", sizes.TEXT)
    flat: JsonObject = json.loads(_flatten_json(json.dumps(form)))
    return flat


@lru_cache(maxsize=128)
def _flatten_json(text: str) -> str:
    """Do the work of `flatten` on JSON text, which unlike a dict can be a cache's key."""
    from jsonschema import Draft202012Validator, SchemaError

    form = json.loads(text)
    try:
        Draft202012Validator.check_schema(form)
    except SchemaError as error:
        raise _invalid_form(f"at {error.json_path}, {beginning(error.message, 200)}") from None
    except OverflowError as error:
        raise _invalid_form(str(error)) from None
    if form.get("type", "object") != "object" or "properties" not in form:
        raise _invalid_form('it needs "type": "object" and "properties"')
    definitions = form.get("$defs", {})
    properties = {name: _flat_field(name, field, definitions) for name, field in form["properties"].items()}
    if unknown := [name for name in form.get("required", ()) if name not in properties]:
        raise _invalid_form(f"it requires {unknown[0]!r}, which is not among its properties")
    kept = {key: form[key] for key in ("title", "description", "required") if key in form}
    return json.dumps({"type": "object", **kept, "properties": properties})


def _flat_field(name: str, field: Any, definitions: JsonObject) -> JsonObject:
    """Return the flattened schema of one field, or refuse it if a form cannot hold its type."""
    flat = _inline(field, definitions)
    if flat.get("type") == "array":
        flat["items"] = _inline(flat.get("items"), definitions)
        is_text = flat["items"].get("type") == "string" and flat["items"].get("format") != "password"
        if not (is_text or _options(flat["items"])):
            raise _invalid_form(f"the list {name!r} needs items that are plain text, or options as items.enum")
    elif options := _options(flat):
        types = list(dict.fromkeys(_TYPE_OF.get(type(option.value)) for option in options))
        flat.setdefault("type", types[0] if len(types) == 1 else types)
    written = flat.get("type")
    is_one_of_several = isinstance(written, list) and written and all(name in _SCALARS for name in written)
    if not (written in (*_SCALARS, "array") or is_one_of_several) or _has_a_reference(flat):
        raise _invalid_form(f"the field {name!r} must be text, a number, a boolean, a choice, or a list of text")
    return flat


def _inline(field: Any, definitions: JsonObject) -> JsonObject:
    """Write out a field's `$ref`, and turn each way to allow null into `"nullable": true`."""
    if not isinstance(field, dict):
        return {}
    flat = {key: value for key, value in field.items() if (key, value) != ("default", None)}
    for keyword in ("anyOf", "oneOf"):
        others = [choice for choice in flat.get(keyword, ()) if not _is_null(choice)]
        if keyword in flat and len(others) < len(flat[keyword]):
            flat |= {keyword: others, "nullable": True}
        if len(others) == 1 and (keyword == "anyOf" or flat.get("nullable")):
            del flat[keyword]
            flat = _inline(others[0], definitions) | flat
        elif [it.get("type") for it in others if isinstance(it, dict)] == ["number", "string"]:
            # This is a `Decimal`, which is typed as text so that none of its digits is lost.
            del flat[keyword]
            flat = others[0] | others[1] | flat | {"type": ["string", "number"], "format": "decimal"}
    target = definitions.get(flat.get("$ref", "").removeprefix("#/$defs/"))
    if isinstance(target, dict):
        del flat["$ref"]
        flat = {key: value for key, value in target.items() if key != "title"} | flat
    return _without_null_type(flat)


def _is_null(choice: Any) -> bool:
    return isinstance(choice, dict) and (choice.get("type") == "null" or choice.get("const", "") is None)


def _without_null_type(flat: JsonObject) -> JsonObject:
    """Take `null` out of a field's list of types, and mark the field `nullable` if it accepts null."""
    types = flat.get("type")
    type_allows_null = types is None or (isinstance(types, list) and "null" in types)
    if isinstance(types, list):
        others = [name for name in types if name != "null"]
        flat = flat | {"type": others[0] if len(others) == 1 else others}
    options_allow_null = (None in flat["enum"]) if "enum" in flat else (types is not None and not _options(flat))
    if type_allows_null and options_allow_null:
        return flat | {"nullable": True}
    return flat


def _has_a_reference(schema: Any) -> bool:
    if isinstance(schema, dict):
        return "$ref" in schema or "$dynamicRef" in schema or _has_a_reference(list(schema.values()))
    return isinstance(schema, list) and any(map(_has_a_reference, schema))


def _invalid_form(cause: str) -> BideError:
    return BideError("invalid_input", f"The form is not valid: {cause}. A form is a flat JSON Schema object.")


def _options(schema: JsonObject) -> tuple[Option, ...]:
    """Return the choices that a schema lists with `enum` or `const`, if it lists any."""
    if "enum" in schema:
        titles = schema.get("enumNames")
        if not isinstance(titles, list) or len(titles) != len(schema["enum"]):
            titles = schema["enum"]
        pairs = zip(schema["enum"], titles, strict=True)
        return tuple(Option(value=value, title=_title(title)) for value, title in pairs if value is not None)
    choices = schema.get("oneOf") or schema.get("anyOf") or [schema]
    if not all(isinstance(choice, dict) and "const" in choice for choice in choices):
        return ()
    return tuple(
        Option(value=choice["const"], title=_title(choice.get("title", choice["const"]))) for choice in choices
    )


def _title(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


def _main_type(written: Any) -> Any:
    """Of several types, return the one that typed text is read as."""
    return written if isinstance(written, str) else next(name for name in _SCALARS if name in written)


def fields(form: JsonObject | None) -> list[FormField]:
    """Return the fields of a flattened form. With no form, there is a single field of text."""
    form = form or TEXT_FORM
    return [
        FormField(
            name=name,
            title=schema.get("title", name),
            description=schema.get("description", ""),
            type=_main_type(schema["type"]),
            nullable=schema.get("nullable") is True,
            format=schema.get("format"),
            options=_options(schema["items"] if schema["type"] == "array" else schema),
            minimum=schema.get("minimum"),
            maximum=schema.get("maximum"),
            required=name in form.get("required", ()),
            default=schema.get("default"),
            earlier=schema.get(_EARLIER),
        )
        for name, schema in form["properties"].items()
    ]


def asked_again(form: JsonObject, values: JsonObject) -> JsonObject:
    """Return the form with an answer that was not accepted, so that a person need only correct it."""
    form = flatten(form)
    for name in (values.keys() & form["properties"].keys()) - set(secret_names(form)):
        form["properties"][name][_EARLIER] = values[name]
    return form


def fill(form: JsonObject | None, values: JsonObject) -> JsonObject:
    """Return the values with the form's defaults added. Raise BideError if they do not fit the form."""
    known = {field.name: field for field in fields(form)}
    if unknown := [name for name in values if name not in known]:
        raise BideError("invalid_answer", f"The form has no field {unknown[0]!r}. {suggest(unknown[0], known)}")
    filled = {}
    for name, field in known.items():
        if name in values or field.default is not None:
            filled[name] = check_value(form, field, values.get(name, field.default))
        elif field.required:
            raise BideError("invalid_answer", f"{name} is required. Give {expected(field)}.", field=name)
    return filled


def check_value(form: JsonObject | None, field: FormField, value: Any) -> Any:
    """Return the value if it fits the field. A whole number that was given as `2.0` comes back as `2`."""
    if value is None and field.nullable:
        return None
    try:
        error = first_problem((form or TEXT_FORM)["properties"][field.name], value)
    except CannotCheck as unclear:
        raise BideError("invalid_answer", f"{field.name}: {unclear}", field=field.name) from None
    if error is None:
        return int(value) if field.type == "integer" and isinstance(value, float) else value
    if error.validator in _CAUSES:
        cause = _CAUSES[error.validator].format(error.validator_value)
        cause = "it is empty" if value in ("", []) and error.validator_value == 1 else cause
    elif field.secret:
        cause = f"the value does not meet its {error.validator} ({error.validator_value})"
    elif field.options and error.validator in ("enum", "oneOf", "anyOf", "const"):
        cause = f"{error.instance!r:.80} is not offered"
    else:
        cause = error.message.replace(repr(error.instance), f"{error.instance!r:.80}")
    raise BideError("invalid_answer", f"{field.name}: {cause}. Give {expected(field)}.", field=field.name)


def expected(field: FormField) -> str:
    """Describe what the field takes, such as "a whole number, at least 1", for an error message."""
    if field.options:
        offered = ", ".join(str(option.value) for option in field.options)
        return f"any of: {offered}" if field.type == "array" else f"one of: {offered}"
    if field.type == "array":
        return "a list, with commas between its items or one on each line"
    formats = {
        "date": "a date, as 2030-01-31",
        "date-time": "a time, as 2030-01-31T09:00:00Z",
        "email": "an email address",
        "uri": "a URL",
        "decimal": "a number",
    }
    types = {"string": "text", "number": "a number", "integer": "a whole number", "boolean": "yes or no"}
    bounds = [
        f"{word} {bound}"
        for word, bound in (("at least", field.minimum), ("at most", field.maximum))
        if bound is not None
    ]
    return ", ".join([formats.get(field.format or "", types[field.type]), *bounds])


def secret_names(form: JsonObject | None) -> list[str]:
    properties = (form or TEXT_FORM)["properties"]
    return [name for name, schema in properties.items() if schema.get("format") == "password"]
