"""Sends worst-case and mutated request bodies to a server, and measures its time and memory."""
