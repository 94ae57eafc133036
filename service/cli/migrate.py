"""`probewall migrate`."""

from service.cli.admin_options import open_admin


def migrate_database() -> None:
    """Bring the database's schema up to date, as every other command also does."""
    with open_admin():
        print("The database is up to date.")
