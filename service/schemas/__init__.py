"""Accounts, requests and responses as plain data, with no I/O."""
