"""Keeps a schema's name in /openapi.json independent of its class name."""

from collections.abc import Callable

from pydantic import BaseModel


def set_schema_name[T: type](name: str) -> Callable[[T], T]:
    """Return a class decorator that publishes the schema as `name`. Generated clients use it."""

    def decorate(cls: T) -> T:
        cls.__name__ = cls.__qualname__ = name
        if issubclass(cls, BaseModel):
            cls.model_rebuild(force=True)
        return cls

    return decorate
