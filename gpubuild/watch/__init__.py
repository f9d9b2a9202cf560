"""Turns file events into `ChangeSet`s."""
