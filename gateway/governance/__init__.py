"""Deterministic rules, judged before any engine. Pure: nothing here waits or changes anything."""
