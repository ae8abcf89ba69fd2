"""Reads values as people type them. Loose spelling is accepted wherever only one reading is possible."""

import json
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, SecretStr
from pydantic_core import to_jsonable_python

from schemas.errors import BideError, suggest
from schemas.forms import forms
from schemas.forms.forms import FormField, expected, fields
from schemas.sizes import parse_json
from schemas.values import JsonObject

_BOOLEANS = dict.fromkeys(("y", "yes", "true", "on", "1", "是"), True) | dict.fromkeys(
    ("n", "no", "false", "off", "0", "否"), False
)


def fold(text: str) -> str:
    """Return the text in a form for comparing, which ignores letter case, spacing and Unicode variants."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").casefold().split())


def read_answer(form: JsonObject | None, words: Sequence[str]) -> JsonObject:
    """Read an answer from `FIELD=VALUE` words, or from bare text if the form has one field."""
    known = {field.name: field for field in fields(form)}
    if len(known) == 1 and words:
        (only,) = known.values()
        name, equals, _ = words[0].partition("=")
        # A leading `word=` may be a misspelled field, and is refused as one. A password is exempt, because the
        # error would quote part of it.
        is_text = only.type in ("string", "array") and not only.options and not _is_word(name)
        may_contain_equals = form is None or only.secret or is_text
        if not equals or (fold(name) != fold(only.name) and may_contain_equals):
            return {only.name: read_value(only, " ".join(words))}
    return {name: read_value(known[name], text) for name, text in _read_pairs(words, list(known)).items()}


def plain_answer(answer: object) -> Any:
    """Turn a program's answer into JSON. It may be a model, and may have dates and enums."""
    if isinstance(answer, BaseModel):
        # The form has the names and the values that the model takes in, which are not always those that it gives out.
        known = type(answer).model_fields
        given = [(name, value) for name, value in answer if name in known]
        answer = {_name_in_a_form(name, known[name].validation_alias): value for name, value in given}
    if isinstance(answer, dict):
        return {name: _plain_value(value) for name, value in answer.items()}
    return _plain_value(answer)


def _name_in_a_form(name: str, alias: object) -> str:
    return alias if isinstance(alias, str) else name


def _plain_value(value: object) -> Any:
    """What JSON cannot hold is passed on, for the check of its size to refuse."""
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, datetime) and value.tzinfo is None:
        value = value.astimezone()
    with suppress(ValueError):
        return to_jsonable_python(value)
    return value


def read_values(written: str | None) -> JsonObject:
    """Read the JSON object that was given to `--values`, if any was."""
    values = parse_json(written.removeprefix("\ufeff"), "--values") if written is not None else {}
    if not isinstance(values, dict):
        raise BideError("invalid_answer", '--values must be an object, such as {"text": "yes"}.')
    return values


def _is_word(text: str) -> bool:
    return re.fullmatch(r"\w+", text) is not None


def read_edits(args: JsonObject, words: Sequence[str]) -> JsonObject:
    """Read edits to an action from `FIELD=VALUE` words. Each value is read as the type that its argument has now."""
    edits: JsonObject = {}
    for name, text in _read_pairs(words, list(args)).items():
        match args[name]:
            case str():
                edits[name] = text
            case bool():
                edits[name] = _BOOLEANS.get(fold(text), text)
            case int() | float():
                edits[name] = _read_number(name, text)
            case _:
                edits[name] = parse_json(text, f"The new value of {name}")
    return edits


def _read_pairs(words: Sequence[str], names: list[str]) -> dict[str, str]:
    """Return the text of each `FIELD=VALUE` word, under the name in `names` that it refers to."""
    pairs = {}
    for word in words:
        typed, equals, text = word.partition("=")
        if not equals:
            raise BideError("invalid_answer", f"Write each value as FIELD=VALUE. The fields: {', '.join(names)}.")
        found = [typed] if typed in names else [name for name in names if fold(name) == fold(typed)]
        if len(found) != 1:
            raise BideError("invalid_answer", f"There is no field {typed!r}. {suggest(typed, names)}")
        if found[0] in pairs:
            raise BideError("invalid_answer", f"{found[0]} is given twice. Give it once.")
        pairs[found[0]] = text
    return pairs


def read_value(field: FormField, text: str) -> Any:
    """Read text as the field's type. Text that cannot be read is passed on, for the form's own check to refuse."""
    if field.secret and field.type == "string":
        return text
    if field.type == "array":
        return _read_choices(field, text) if field.options else _read_list(field, text)
    if field.options:
        return _read_choice(field, text)
    if field.type == "boolean":
        return _BOOLEANS.get(fold(text), text)
    if field.type in ("number", "integer"):
        return text if field.secret and "," in text else _read_number(field.name, text)
    return text.strip()


def _read_list(field: FormField, text: str) -> Any:
    """Read a list of text, written as JSON, with an item on each line, or on one line with commas between them."""
    text = text.removeprefix("\ufeff").strip()
    if re.match(r'\[\s*["\]]', text):
        return parse_json(text, field.name)
    items = re.split(r"\r\n?|\n" if re.search(r"[\r\n]", text) else r"[,，、]", text)
    return [item.strip() for item in items if item.strip()]


def as_typed_list(items: list[Any]) -> str:
    """Write a list for a person to edit. It has an item on each line, unless that would be read back as another."""
    is_plain = all(isinstance(item, str) and re.fullmatch(r"[^\s\[]([^\r\n,，、]*[^\s,，、])?", item) for item in items)
    return "\n".join(items) if is_plain else json.dumps(items, ensure_ascii=False)


def _read_choices(field: FormField, text: str) -> Any:
    """Read several choices, written as a JSON list or with separators between them."""
    if text.lstrip().startswith("["):
        return parse_json(text, field.name)
    # An option may itself contain a comma, so the whole text is tried before it is split.
    whole = _read_choice(field, text)
    if whole in [option.value for option in field.options]:
        return [whole]
    chosen = [_read_choice(field, item) for item in re.split(r"[,，、;]", text) if item.strip()]
    return [item for index, item in enumerate(chosen) if item not in chosen[:index]]


def _read_choice(field: FormField, text: str) -> Any:
    """Return the value of the option that the text names, trying the strictest reading first.

    If no option fits, return the text.
    """
    options = field.options
    for found in (
        [option for option in options if str(option.value) == text.strip()],
        [option for option in options if fold(text) in (fold(str(option.value)), fold(option.title))],
        [option for option in options if fold(text) in _BOOLEANS and option.value is _BOOLEANS[fold(text)]],
        [option for option in options if fold(text) in ("y", "n") and _same_boolean(text, option.title)],
    ):
        if len(found) > 1:
            shown = "that" if field.secret else repr(text)
            raise BideError("invalid_answer", f"{field.name}: {shown} fits two options. Give {expected(field)}.")
        if found:
            return found[0].value
    return text.strip()


def _same_boolean(text: str, title: str) -> bool:
    return _BOOLEANS.get(fold(title)) is _BOOLEANS[fold(text)]


def _read_number(name: str, text: str) -> Any:
    """Return the number that the text spells, or else the text. A comma is refused, because it is ambiguous."""
    plain = fold(text).replace("−", "-")
    if re.fullmatch(r"[+-]?[\d.]+,[\d.,]+", plain):
        raise BideError(
            "invalid_answer",
            f"{name}: the comma in {text!r} could mark thousands or decimals. Write it as 1234 or 1.5.",
        )
    if re.fullmatch(r"[+-]?\d{1,100}", plain):
        return int(plain)
    if re.fullmatch(r"[+-]?(\d{1,100}\.?\d*|\.\d+)(e[+-]?\d{1,2})?", plain):
        return float(plain)
    return text


Entry = str | Sequence[int]
"""What a person put in one field: the text that they typed, or the positions of the choices that they picked."""


def read_entries(form: JsonObject | None, entries: Sequence[Entry]) -> JsonObject:
    """Return the values of a whole form, given one entry for each field in order."""
    values: JsonObject = {}
    for field, entry in zip(forms.fields(form), entries, strict=True):
        values |= read_entry(form, field, entry)
    return values


def read_cleared(form: JsonObject | None, field: FormField) -> JsonObject:
    """Return the value of a field whose default was shown in its control, and was then taken out."""
    if field.nullable:
        return {field.name: None}
    if field.type == "array":
        return {field.name: forms.check_value(form, field, [])}
    if field.type == "string" and not field.options and not field.required:
        with suppress(BideError):
            return {field.name: forms.check_value(form, field, "")}
    raise BideError("invalid_answer", f"{field.name} cannot be left empty. Give {forms.expected(field)}.")


def read_entry(form: JsonObject | None, field: FormField, entry: Entry) -> JsonObject:
    """Return the field's value under its name, or nothing if the field was left empty and may be."""
    if isinstance(entry, str):
        if entry.strip():
            return {field.name: forms.check_value(form, field, read_value(field, entry))}
    else:
        picked: list[Any] = [option.value for position, option in enumerate(field.choices) if position in entry]
        # With nothing ticked, an empty list is the answer if leaving the field out would mean something else.
        if field.type == "array" and (picked or field.required or field.default):
            return {field.name: forms.check_value(form, field, picked)}
        if picked:
            return {field.name: picked[0]}
    if field.default is not None or not field.required:
        return {}
    if field.nullable:
        return {field.name: None}
    if field.type == "array" and not field.options:
        return {field.name: forms.check_value(form, field, [])}
    raise BideError("invalid_answer", f"{field.name} is required. Give {forms.expected(field)}.")
