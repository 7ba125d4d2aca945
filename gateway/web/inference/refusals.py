"""The errors that the inference proxy answers with, in the shape that a model's clients read."""


class ProxyRefusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        self.status = status
        self.body = {"error": {"message": message, "type": "inference_proxy_error", "code": code}}


def unreadable(cause: str, status: int = 400) -> ProxyRefusal:
    return ProxyRefusal(
        status, "unreadable_body", f"The body cannot be recorded, so it was not sent: {cause}."
    )
