"""Reads a form that a person has filled in field by field. Every front end uses this, so they all agree."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from schemas import forms
from schemas.errors import BideError
from schemas.forms import FormField
from schemas.typed import read_value
from schemas.values import JsonObject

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
