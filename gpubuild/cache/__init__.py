"""File state, the local store and the remote store."""
