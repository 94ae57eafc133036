"""`probewall demo`: runs benign clients and the attack client against a temporary server."""
