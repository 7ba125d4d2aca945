def show(tool):
    return "|".join([tool.name, tool.description, tool.uri, tool.tool_type, tool.namespace])


def crash(text):
    raise ValueError(text)  # Crashes here.
