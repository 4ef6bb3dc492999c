"""The watchdog of a host with a router or gateway."""
