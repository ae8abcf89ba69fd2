"""Makes a Pydantic AI model from an executor's settings, and turns the model's errors into reports."""

import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from executors.agents.errors import stated_reset, trouble_in
from executors.protocol import AccountError, LaunchError
from schemas.reports import Failed
from schemas.text.cutting import beginning, repaired

_SET_THE_KEY = "Set the API key where the scheduler runs, and restart that."
_PASSING_STATUSES = (408, 409, 429)
_LONGEST_WAIT_SECONDS = 7 * 86400


def make_model(name: str, base_url: str | None, key_variable: str | None, env: Mapping[str, str]) -> Model:
    key = {**os.environ, **env}.get(key_variable) if key_variable else None
    if key_variable and not key:
        raise AccountError(f"api_key_env names {key_variable}, which is not set.\n{_SET_THE_KEY}")
    try:
        model = _model_at_url(base_url, name, key) if base_url else infer_model(name, lambda kind: _provider(kind, key))
    except (UserError, ValueError) as error:
        if "API_KEY" in str(error):
            raise AccountError(f"The model {name!r} has no API key.\n{_SET_THE_KEY}\n{error}") from None
        raise LaunchError(f"The model {name!r} cannot be used: {error}") from None
    # The client must not retry by itself. When bide retries, the slot is free and the wait survives a restart.
    client = getattr(model, "client", None)
    if hasattr(client, "max_retries"):
        setattr(client, "max_retries", 0)  # noqa: B010
    return model


def _provider(kind: str, key: str | None, **options: str) -> Any:
    provider: Any = infer_provider_class(kind)
    if key:
        options["api_key"] = key
    return provider(**options)


def _model_at_url(base_url: str, name: str, key: str | None) -> Model:
    """Make a model that is served at `base_url`.

    A provider's usual key is never sent to another server. Only the key that `api_key_env` names is.
    """
    kind, _, rest = name.partition(":")
    try:
        infer_provider_class(kind)
    except ValueError:
        rest = name  # The colon is part of the model's own name, as in qwen3:8b.
    api = "anthropic" if kind == "anthropic" else "openai-chat"
    return infer_model(f"{api}:{rest or name}", lambda kind: _provider(kind, key or "none", base_url=base_url))


def is_too_long(error: ModelAPIError) -> bool:
    """Say whether the request did not fit the model's context."""
    if not isinstance(error, ModelHTTPError) or error.status_code == 429:
        return False
    return error.status_code == 413 or trouble_in(str(error.body)) == "too_long"


def failure_report(error: ModelAPIError, now: datetime) -> Failed:
    """Raise AccountError if only a person can mend it."""
    text = beginning(repaired(f"{error.model_name}: {error.message}"), 2000)
    if not isinstance(error, ModelHTTPError):
        return Failed(error=text, transient=True)
    status = error.status_code
    if status == 401:
        raise AccountError(f"The provider refuses the API key.\n{_SET_THE_KEY}\n{text}")
    if status == 402 or trouble_in(str(error.body)) == "credit":
        raise AccountError(f"The provider's account has no credit.\nAdd some, or raise its limit.\n{text}")
    if status == 403:
        return Failed(error=f"{text}\nCheck that its API key may use this model, then resume the ticket.")
    if status not in _PASSING_STATUSES and status < 500:
        return Failed(error=text)
    wait = min(error.retry_after or 0, _LONGEST_WAIT_SECONDS)
    return Failed(
        error=text, transient=True, retry_at=now + timedelta(seconds=wait) if wait else stated_reset(text, now)
    )
