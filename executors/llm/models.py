"""Makes a Pydantic AI model from an executor's settings, and turns the model's errors into reports."""

import os
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from executors.protocol import LaunchError
from schemas.reports import Failed
from schemas.text import beginning

_LONGEST_WAIT_SECONDS = 7 * 86400


def make_model(name: str, base_url: str | None, key_variable: str | None, env: Mapping[str, str]) -> Model:
    key = {**os.environ, **env}.get(key_variable) if key_variable else None
    if key_variable and not key:
        raise LaunchError(f"api_key_env names {key_variable}, which is not set. Set it where the scheduler runs.")
    try:
        model = _model_at_url(base_url, name, key) if base_url else infer_model(name, lambda kind: _provider(kind, key))
    except (UserError, ValueError) as error:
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


def failure_report(error: ModelAPIError, now: datetime) -> Failed:
    text = beginning(f"{error.model_name}: {error.message}", 2000)
    if not isinstance(error, ModelHTTPError):
        return Failed(error=text, transient=True)
    if error.status_code in (401, 403):
        return Failed(error=f"{text}\nCheck its API key, then resume the ticket.")
    transient = error.status_code in (408, 429) or error.status_code >= 500
    wait = min(error.retry_after or 0, _LONGEST_WAIT_SECONDS) if transient else 0
    return Failed(error=text, transient=transient, retry_at=now + timedelta(seconds=wait) if wait else None)
