"""What answers an engine when it is not simply its server. Each is an `Outbound`, so engines run unchanged.

scripted, faults   replies and failures that a case writes out
stand_in           a word matcher in place of a model
local_opa          real OPA on loopback, for the Rego that a gate holds
recorder           replies that are replayed from `recordings`, or asked for and then recorded
used               which of those one job has used
retries            waiting out a server's rate limit or short outage
turns              keeping to a connection's `concurrency`
"""
