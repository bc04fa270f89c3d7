"""Every setting and its default, one module a command."""
