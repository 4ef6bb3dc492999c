"""Lists what k3prov holds on a host, and removes what the controller has chosen."""
