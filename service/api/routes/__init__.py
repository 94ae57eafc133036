"""The routes of /v1, the admin API and the probes. Each `name` fixes its OpenAPI operation id."""
