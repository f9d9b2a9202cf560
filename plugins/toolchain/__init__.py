"""Library bindings, tool discovery and the include scanner."""
