"""Child processes, locks, atomic writes, and every OS-specific branch."""
