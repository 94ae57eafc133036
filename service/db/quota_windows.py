"""Each account's use of its quota in the current window."""

from datetime import datetime, timedelta

from sqlalchemy import BigInteger, String, bindparam, case, or_, select, update
from sqlalchemy.exc import IntegrityError

from service.db.database import Database
from service.db.tables import NOW, QuotaWindowRow, UtcDateTime
from service.errors import UnauthorizedError
from service.schemas.clock import now

# The statements are built once, because building one takes longer than running it.
_ACCOUNT_ID = bindparam("account", type_=String)
_IMAGE_COUNT = bindparam("image_count", type_=BigInteger)
_HAS_ENDED = QuotaWindowRow.started_at <= bindparam("earliest_start", type_=UtcDateTime)
_OPEN_WINDOW = select(QuotaWindowRow.started_at, QuotaWindowRow.used).where(
    QuotaWindowRow.account_id == _ACCOUNT_ID, ~_HAS_ENDED
)


class QuotaWindowRepository:
    """A window belongs to the account and not to the limit, so changing the quota keeps its use."""

    def __init__(self, database: Database) -> None:
        self._database = database
        window, total = QuotaWindowRow, QuotaWindowRow.used + _IMAGE_COUNT
        insert = database.create_insert(window)
        insert = insert.values(account_id=_ACCOUNT_ID, started_at=NOW, used=_IMAGE_COUNT)
        self._consume = insert.on_conflict_do_update(
            index_elements=[window.account_id],
            set_={
                "started_at": case((_HAS_ENDED, NOW), else_=window.started_at),
                "used": case((_HAS_ENDED, _IMAGE_COUNT), else_=total),
            },
            where=or_(_HAS_ENDED, total <= bindparam("max_images", type_=BigInteger)),
        ).returning(window.started_at)

    def get_open_window(self, account_id: str, period: timedelta) -> tuple[datetime, int]:
        """Return the window's start and its used count, or those of a window that starts now."""
        values = {"account": account_id, "earliest_start": now() - period}
        with self._database.engine.connect() as connection:
            row = connection.execute(_OPEN_WINDOW, values).first()
        return (row.started_at, row.used) if row else (now(), 0)

    def consume(
        self, account_id: str, image_count: int, max_images: int, period: timedelta
    ) -> datetime | None:
        """Atomically add all images and return the window's start, or add none and return None."""
        values = {"account": account_id, "earliest_start": now() - period}
        values |= {"image_count": image_count, "max_images": max_images}
        try:
            with self._database.engine.begin() as connection:
                return connection.scalar(self._consume, values)
        except IntegrityError:
            raise UnauthorizedError("The account has been erased.") from None

    def refund(self, account_id: str, started_at: datetime, image_count: int) -> None:
        """It changes nothing if the window that began at `started_at` has been replaced."""
        window = update(QuotaWindowRow).filter_by(account_id=account_id, started_at=started_at)
        with self._database.engine.begin() as connection:
            connection.execute(window.values(used=QuotaWindowRow.used - image_count))
