"""Programs whose text is sent to a host. They use only the standard library of Python 3.9."""
