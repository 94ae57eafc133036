"""Published detectors. Each keeps one unbounded history for all accounts, and never bans."""
