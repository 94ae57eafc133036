"""The operator's use cases, shared by the admin API, the dashboard and the CLI."""
