"""Validators for the JSON Schemas of users and their tools."""

from typing import Any


def validator_for(schema: dict[str, Any], *, checks_formats: bool = False) -> Any:
    """For the draft that the schema names, or else that of 2020."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    kind = validators.validator_for(schema, Draft202012Validator)
    format_checker = kind.FORMAT_CHECKER if checks_formats else None
    # With an empty registry, a reference to a URL is never fetched.
    return kind(schema, registry=Registry(), format_checker=format_checker)
