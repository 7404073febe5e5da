"""Challenger selection, the gate, and changes of champion."""
