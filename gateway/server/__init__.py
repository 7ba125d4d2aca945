"""A gateway as a running process.

listeners   addresses, sockets, and an HTTP server on each
connections a client's connection, and its deadlines; `upgrades` answers an offer to change protocol
requests    each request's share of the budget for buffers, and its answer at a stop
apps        the management, MCP and inference listeners in front of one Service
process     the event loop, signals, and leaving no process behind
logs        the redacted log, and the lines that are derived from traces
workers     several processes on the same sockets, and the sum of their metrics
sessions    keeping an older-era MCP session with the worker that holds it
"""
