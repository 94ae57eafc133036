"""Errors of requests and of start-up. Each API error has an HTTP status and a code."""

from datetime import datetime
from typing import ClassVar, Self


class SetupError(Exception):
    """The operator must change something before this command can run."""


class ApiError(Exception):
    status: ClassVar[int]

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.headers: dict[str, str] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        """Decoder processes send their errors by pickle."""
        return type(self), (self.code, str(self))

    def to_json(self) -> dict[str, str | None]:
        return {"error": str(self), "code": self.code}


class BadRequestError(ApiError):
    status = 400


class UnauthorizedError(ApiError):
    status = 401

    def __init__(self, message: str) -> None:
        super().__init__("unauthorized", message)
        self.headers["WWW-Authenticate"] = "Bearer"


class ForbiddenError(ApiError):
    status = 403


class BannedError(ForbiddenError):
    def __init__(
        self,
        reference: str,
        expires_at: datetime | None,
        billing_account_id: str,
        is_end_user: bool,
    ) -> None:
        expiry = f"{expires_at:%Y-%m-%dT%H:%M:%SZ}" if expires_at else None
        state = f"banned until {expiry}" if expiry else "banned"
        subject = "end user" if is_end_user else "account"
        super().__init__(
            f"{subject.replace(' ', '_')}_banned",
            f"This {subject} is {state}. Quote {reference} to the operator.",
        )
        self.billing_account_id = billing_account_id
        self._ban_fields = {"reference": reference, "expires_at": expiry}

    def to_json(self) -> dict[str, str | None]:
        return super().to_json() | self._ban_fields


class NotFoundError(ApiError):
    status = 404


class CheckOnlyError(NotFoundError):
    def __init__(self) -> None:
        super().__init__(
            "check_only", "This deployment has no classifier. It serves only /v1/check."
        )


class RequestTimeoutError(ApiError):
    status = 408


class TooLargeError(ApiError):
    status = 413


class UnsupportedError(ApiError):
    status = 415


class InvalidInputError(ApiError):
    status = 422


class RetryLaterError(ApiError):
    def __init__(self, code: str, message: str, retry_after_seconds: int = 1) -> None:
        super().__init__(code, message)
        self.headers["Retry-After"] = str(retry_after_seconds)


class RateLimitedError(RetryLaterError):
    status = 429


class UnavailableError(RetryLaterError):
    status = 503
