"""The build session, the scheduler, the build log and the output directory."""
