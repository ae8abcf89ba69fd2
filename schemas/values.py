"""The base classes and field types that all values share, and the wording of their validation errors."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from schemas.errors import BideError, Code, suggest
from schemas.text.cutting import beginning

JsonObject = dict[str, Any]
Clock = Callable[[], datetime]
Model = TypeVar("Model", bound=BaseModel)


class Value(BaseModel):
    """The base of bide's models. A value is frozen, and refuses fields that it does not know."""

    # Deferred, because a command uses few of these and building all of them slows its start.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ConfigModel(Value):
    """A table that a person types. Its keys may be in any letter case, and a misspelled one gets a suggestion."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        folded = {}
        for key, value in table.items():
            name = str(key).strip().lower().replace("-", "_")
            if name not in valid:
                raise ValueError(f"unknown key {key!r}. {suggest(name, valid)}")
            if name in folded:
                raise ValueError(f"the key {name!r} is given twice. Remove one.")
            folded[name] = value
        return folded


def _lower_case(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except (OverflowError, OSError):
        raise ValueError("that time is out of range") from None


AnyCase = BeforeValidator(_lower_case)
"""Lets a word be written in any letter case."""
OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
"""Lets a single value be written in place of a list of one."""
Moment = Annotated[datetime, AfterValidator(_in_utc)]
"""A time, converted to UTC. One that is given with no zone is taken as local time."""


def copied(value: Any) -> Any:
    """Return a copy of JSON. The store keeps recent tickets in memory, and a caller must be unable to alter those."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list | tuple) else value


def explain(error: ValidationError) -> str:
    """Describe the first problem of a validation error, as `key: cause`."""
    return explain_problem(error.errors(include_url=False)[0])


def explain_problem(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(step) for step in problem["loc"])
    if problem["type"] == "value_error":
        cause = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "missing":
        cause = "this is required."
    elif problem["type"] == "extra_forbidden":
        cause = "unknown field. Remove it."
    else:
        expected = problem["msg"].replace("Input should", "should").replace("valid tuple", "list")
        cause = f"{expected}, not {beginning(repr(problem['input']), 80)}."
    return f"{key}: {cause}" if key else cause


def parse(model: type[Model], value: Any, where: str, code: Code = "invalid_input") -> Model:
    """Validate what came from outside, naming `where` it came from if it is wrong."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        field = next(map(str, error.errors()[0]["loc"]), None)
        raise BideError(code, f"{where}: {explain(error)}", field=field) from None
