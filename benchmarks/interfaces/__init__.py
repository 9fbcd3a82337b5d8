"""Every flow and method through each interface."""
