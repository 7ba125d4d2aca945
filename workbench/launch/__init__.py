"""Running a project as a gateway, from a notebook or the command line.

In the notebook's process, `launcher` starts the `process` and returns its `handle`. In the gateway's process,
`runtime` goes from `options` to a listening gateway, and `child` is its entry point under a notebook.

This file imports nothing, since the gateway's process must start light.
"""
