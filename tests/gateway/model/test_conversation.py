from gateway.model.conversation import Conversation, Interaction


def after(*exchanges):
    """Each exchange is what the client sent and what the model answered, as `role:content`."""
    conversation = Conversation()
    for sent, answer in exchanges:
        messages = [dict(zip(("role", "content"), turn.split(":"), strict=True)) for turn in sent.split()]
        reply = {"choices": [{"message": {"role": "assistant", "content": answer}}]}
        conversation = conversation.extended(
            Interaction(request_body={"messages": messages}, response_body=reply)
        )
    return " ".join(message.content for message in conversation.messages)


def test_resent_turns_appear_once_and_replies_are_kept():
    assert after(("system:s user:a", "1"), ("system:s user:a assistant:1 user:b", "2")) == "s a 1 b 2"


def test_words_that_are_said_again_are_kept():
    assert after(("user:yes", "1"), ("user:yes assistant:1 user:yes", "2")) == "yes 1 yes 2"


def test_a_retried_request_adds_only_its_reply():
    assert after(("user:a", ""), ("user:a", "1")) == "a 1"


def test_a_client_that_sends_a_sliding_window_loses_nothing():
    assert (
        after(("user:a", "1"), ("user:a assistant:1 user:b", "2"), ("assistant:2 user:c", "3"))
        == "a 1 b 2 c 3"
    )


def test_array_content_and_tool_calls_become_text_and_empty_turns_are_left_out():
    chat = [
        {"role": "user", "content": [{"type": "text", "text": "see"}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}],
        },
        {"content": "who?"},
        {"role": "user", "content": ""},
    ]
    assert list(Conversation.from_chat(chat).messages) == [
        ("user", "see"),
        ("assistant", "[tool call] f({})"),
        ("unknown", "who?"),
    ]
