"""All HTTP: the app, its server, and the routes."""
