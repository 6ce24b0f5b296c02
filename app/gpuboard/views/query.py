"""The parameters of a page, which are also those of its JSON route."""

from typing import Any

from pydantic import BaseModel, model_validator


class ViewQuery(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        """A form sends an empty value for each control that was left alone."""
        return {
            name: [item for item in value if item] if isinstance(value, list) else value
            for name, value in parameters.items()
            if value != ""
        }
