"""Self-service sign-up, limited per client address."""

import ipaddress

from service.admin.accounts import AccountAdmin
from service.admission.rate_limiter import RateLimiter
from service.errors import ForbiddenError
from service.schemas.admin_responses import Credentials
from service.settings import Settings


class SignupService:
    def __init__(
        self, accounts: AccountAdmin, rate_limiter: RateLimiter, settings: Settings
    ) -> None:
        self._accounts = accounts
        self._rate_limiter = rate_limiter
        self._is_open = settings.signup == "open"

    def check_open(self) -> None:
        """Raise ForbiddenError unless the operator has opened sign-up."""
        if not self._is_open:
            raise ForbiddenError("signup_closed", "Sign-up is closed. Ask the operator for a key.")

    def sign_up(self, name: str, client_address: str) -> Credentials:
        """Create an account, or raise RateLimitedError if `client_address` has made too many."""
        self._rate_limiter.consume_signup_limit(_get_subscriber_prefix(client_address))
        return self._accounts.create(name)


def _get_subscriber_prefix(address: str) -> str:
    """One IPv6 subscriber holds a whole /64, so that counts as one address."""
    try:
        ipv6 = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(ipv6.ipv4_mapped or ipaddress.IPv6Network((ipv6, 64), strict=False))
