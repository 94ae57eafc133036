"""Self-service accounts."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from service.api.dependencies import SignupDep
from service.api.request_body import describe_json_body, read_json
from service.schemas.admin_requests import SignupRequest
from service.schemas.admin_responses import Credentials

router = APIRouter(prefix="/v1", tags=["accounts"])


@router.post(
    "/accounts", name="sign_up", status_code=201, openapi_extra=describe_json_body(SignupRequest)
)
async def sign_up(request: Request, signup: SignupDep) -> Credentials:
    """Create an account, if the operator has opened sign-up. The key is shown only here."""
    signup.check_open()  # Before the body is read.
    body = await read_json(request, SignupRequest)
    address = request.client.host if request.client else ""
    return await run_in_threadpool(signup.sign_up, body.name, address)
