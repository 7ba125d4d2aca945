"""For each panel, its views and the commands behind its controls. groups/ lists them."""
