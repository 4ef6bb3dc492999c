"""The watchdog, which restarts an engine whole without the controller."""
