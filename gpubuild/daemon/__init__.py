"""Serves a `BuildSession` to engines and to `gpubuild build`, on a loopback socket."""
