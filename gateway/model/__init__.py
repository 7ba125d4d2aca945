"""Plain values that every layer shares.

A *request* is judged against a *world* (catalog, bindings, conversations). The result is an
*evaluation*: a *decision*, proposed *effects* and a *trace* of how it came about.
"""
