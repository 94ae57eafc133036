"""FastAPI dependencies that give each route the part of the container that it uses."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, Request

from service.admin.facade import Admin
from service.admin.health import HealthChecker
from service.admin.operator_access import OperatorAccess
from service.admin.signup import SignupService
from service.container import ServiceContainer
from service.inference.models.metadata import ModelMetadata
from service.pipeline import Pipeline
from service.settings import Settings


def get_container(request: Request) -> ServiceContainer:
    container: ServiceContainer = request.app.state.container
    return container


def _inject(select: Callable[[ServiceContainer], object]) -> Any:
    async def resolve(request: Request) -> object:  # Async, or FastAPI would run it on a thread.
        return select(get_container(request))

    return Depends(resolve)


AdminDep = Annotated[Admin, _inject(lambda container: container.api_admin)]
HealthDep = Annotated[HealthChecker, _inject(lambda container: container.health)]
ModelDep = Annotated[ModelMetadata, _inject(lambda container: container.model)]
OperatorAccessDep = Annotated[OperatorAccess, _inject(lambda container: container.operator_access)]
PipelineDep = Annotated[Pipeline, _inject(lambda container: container.pipeline)]
SettingsDep = Annotated[Settings, _inject(lambda container: container.settings)]
SignupDep = Annotated[SignupService, _inject(lambda container: container.signup)]
