"""Flags whose values are JSON."""

import json
from typing import Any

from palate.errors import SettingError


def parsed(flag: str, text: str | None, example: str) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingError(f"{flag} must be JSON, such as '{example}': {error}.") from error
