"""A rack of plain sshd hosts, for timing. They have no systemd, so 18 fit on a small machine."""
