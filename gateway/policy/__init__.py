"""The action policy: rules that are judged before any engine. Nothing here waits or changes anything."""
