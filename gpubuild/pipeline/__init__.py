"""The worker side of a build: front end, pass manager and emitters."""
