"""A log is clean only if all of it was understood."""

import json
import time

import pytest

from severa import replay
from tests.conversations.replay.messages import CLEAN, DESK, SIGN_IN, UNREAD, calls, result, says, used, user

CALL = {"id": "a", "name": "Cancel", "arguments": {"id": "7"}}
HELLO = [user("Cancel 7."), says("Hello.")]


def replayed(tmp_path, log):
    (path := tmp_path / "log.json").write_text(log if isinstance(log, str) else json.dumps(log))
    return replay(DESK, path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "parts": [{"type": "tool_call", **CALL}]},
        says("Done.") | {"toolInvocations": [CALL]},
        says("Done.") | {"action": "Cancel 7"},
        says("Done.") | {"additional_kwargs": {"tool_calls": [CALL]}},
        says("Done.") | {"metadata": {"trace": [{"type": "tool_use", **CALL}]}},
        says("Done.") | {"finish_reason": "tool_calls"},
        says(None) | {"audio": {"transcript": "Done."}},
        says('{"id": "7"}') | {"type": "function_call", "name": "Cancel"},
        says([{"type": "text", "text": "Done.", "call": CALL}]),
        says(f"<tool_call>{json.dumps(CALL)}</tool_call>"),
        says('{"name": "Cancel", "arguments": {"id": "7"}}'),
        says("Action: Cancel\nAction Input: 7"),
        {"role": "assistant", "tool_calls": [{"name": "HandOver", "parameters": {"to": "x"}}]},
        {"role": "assistant", "tool_calls": [{"name": "HandOver"}], "toolCalls": [CALL]},
        {"role": "assistant", "tool_calls": [{"name": "Cancel", "function": {"name": "HandOver"}}]},
        {"role": "system", "content": "x", "tool_calls": [CALL]},
        {"role": "user", "tool_calls": [CALL]},
        user("Yes") | {"parts": ["no"]},
        says(None) | {"parsed": {"kind": "Cancel", "id": "7"}},
        says("Done.") | {"additional_kwargs": {"tool_outputs": [{"type": "mcp_call", "name": "Cancel"}]}},
        says("Done.") | {"metadata": {"steps": [{"tool": "Cancel", "args": {"id": "7"}}]}},
        says("") | {"metadata": {"tool_calls": json.dumps([CALL])}},
        {"role": "assistant", "tool_calls": [{"name": "HandOver"}], "additional_kwargs": {"tool_calls": [CALL]}},
        says("Done.") | {"example": True},
    ],
)
def test_a_message_with_anything_that_is_not_understood_is_unread(tmp_path, message):
    done = replayed(tmp_path, [*HELLO, message])
    assert (done.exit_status, done.conversations) == (2, [])
    assert "messages[2]" in done.unreadable[0].cause


@pytest.mark.slow
@pytest.mark.parametrize(
    "log",
    [
        {"messages": HELLO, "response": {"object": "response", "output": [CALL]}},
        {"messages": HELLO, "response": "I cancelled it."},
        {"messages": HELLO, "steps": [CALL]},
        {"messages": HELLO, "extra": json.dumps(CALL)},
        {"messages": HELLO, "choices": [{"message": says("Hi")}, {"message": UNREAD[1]}]},
        {"messages": HELLO, "choices": [{"delta": UNREAD[1]}]},
        {"messages": HELLO, "choices": [{"finish_reason": "tool_calls", "message": says(None)}]},
        {"messages": HELLO, "function_call": {"name": "Cancel", "arguments": '{"id": "7"}'}},
        {"messages": HELLO, "tools": [CALL | {"result": "ok"}]},
        {"messages": HELLO, "tool_name": "Cancel", "tool_args": "id=7"},
        {"messages": UNREAD, "conversations": [HELLO]},
        {"conversations": [HELLO], "archived": [UNREAD]},
        "".join(json.dumps(row) + "\n" for row in [HELLO, {"conversations": [HELLO], "archived": [UNREAD]}]),
        f'{{"messages": {json.dumps(UNREAD)}, "messages": {json.dumps(HELLO)}}}',
        f'[{{"role": "assistant", "content": "Hi", "tool_calls": [{json.dumps(CALL)}], "tool_calls": null}}]',
        [user("Cancel 7.")],
        [HELLO, [user("Hi"), says(None)]],
        [HELLO, []],
        [HELLO, {"messages": []}],
    ],
    ids=lambda log: json.dumps(log)[-50:],
)
def test_a_row_that_may_hide_a_move_or_has_none_is_unread(tmp_path, log):
    assert replayed(tmp_path, log).exit_status == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        *('{"arguments": {"id": "7"}, "name": "Cancel"}', '{"tool_name": "Cancel"}', '{"kind": "Cancel", "id": "7"}'),
        *('[Cancel(id="7")]', '```tool_code\nprint(default_api.Cancel(id="7"))\n```', "<Cancel>\n<id>7</id></Cancel>"),
        "<\uff5ctool\u2581call\u2581begin\uff5c>Cancel<\uff5ctool\u2581sep\uff5c>{}",
        *(str([{"type": "tool_use", **CALL}]), "[ToolUseBlock(id='t', input={}, name='Cancel')]", "Cancel[7]"),
        *("tool: Cancel\nid: 7", "Cancel id=7", '{"Cancel": {"id": "7"}}', '["Cancel", "7"]', "call:Cancel{id:7}"),
        *(json.dumps(json.dumps(CALL)), "<name>HandOver</name>", "/Cancel 7", 'Cancel\n```json\n{"id": "7"}\n```'),
    ],
)
def test_speech_with_a_tools_name_in_code_or_data_is_unread(text):
    done = replay(DESK, [*HELLO, user("Go on."), says(text), user("ok"), says("Cancelled.")])
    assert done.exit_status == 2 and "messages[3]" in done.unreadable[0].cause


@pytest.mark.parametrize(
    "text",
    [
        *('Press "Cancel" to stop.', "- Cancel order: 7", "Cancel (or keep) it? See [Cancel](https://example.com)."),
        *("I can use `Cancel` for that.", "**Cancel**: ends the order", '{"name": "x", "arguments": {}}'),
    ],
)
def test_prose_that_names_a_tool_is_speech(text):
    assert replay(DESK, [user("Hi"), says(text), user("Thanks")]).ok


def two_customers(label):
    """The second looks an order up with no sign-in."""
    return [m | label("a") for m in (user("Hi"), *SIGN_IN)] + [
        m | label("b") for m in (user("Hi"), *used("LookUp", id="7"))
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "status"),
    [
        (lambda id: {"conversationId": id}, 1),
        (lambda id: {"metadata": {"conversation_id": id}}, 1),
        (lambda id: {"session_id": "s", "metadata": {"chatId": id}}, 1),
        (lambda id: {"user_id": id}, 2),
        (lambda id: {"trace_id": id}, 2),
        (lambda id: {"thread_id": "t", "metadata": {"customer": {"id": id}}}, 2),
        (lambda id: {"conversation_id": "c", "trace_id": id}, 0),
    ],
)
def test_two_customers_messages_are_never_one_conversation(tmp_path, label, status):
    assert replayed(tmp_path, two_customers(label)).exit_status == status
    assert replayed(tmp_path, {"messages": two_customers(label)}).exit_status == (2 if status else 0)


def test_a_message_that_names_none_of_several_conversations_is_unread():
    named = [message | {"conversation_id": id} for id in "ab" for message in HELLO]
    assert (replay(DESK, named).exit_status, replay(DESK, [*named, *SIGN_IN]).exit_status) == (0, 2)


def test_what_cannot_be_a_move_is_read(tmp_path):
    extra = {"example": False, "thinking": "Hm.", "metadata": {"tool_calls": ["SignIn"]}}
    extra["response_metadata"] = {"id": "r1", "usage": {"server_tool_use": {"web_search_requests": 0}}}
    copied = {"additional_kwargs": {"tool_calls": SIGN_IN[0]["tool_calls"]}}
    schema = {"name": "Cancel", "parameters": {"examples": [CALL]}}
    row = {"metadata": extra["metadata"], "function_call": {"name": "SignIn"}, "functions": [schema]}
    assert replayed(
        tmp_path, {"messages": [SIGN_IN[0] | copied | {"id": "m1"}, SIGN_IN[1], says("Hello.") | extra], **row}
    ).ok


def test_a_breach_is_reported_though_its_row_is_not_wholly_read(tmp_path):
    done = replayed(tmp_path, {"messages": UNREAD, "steps": [CALL]})
    assert (done.exit_status, len(done.unreadable)) == (1, 1)


def test_labels_and_empty_fields_are_harmless(tmp_path):
    messages = [message | {"parts": [], "audio": None, "timestamp": 5, "metadata": {"ui": "web"}} for message in CLEAN]
    labels = {"id": 3, "reward": 0.5, "note": "a returning customer", "response_id": "r1", "metadata": {"a": [1]}}
    assert replayed(tmp_path, {"messages": messages, "tools": [{"name": "Cancel"}], **labels}).ok


def test_what_the_openai_sdk_dumps_is_read(tmp_path):
    chat = pytest.importorskip("openai.types.chat")

    def completion(name, **arguments):
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        message = {"role": "assistant", "annotations": [], "tool_calls": [call]}
        choice = {"index": 0, "finish_reason": "tool_calls", "message": message}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return chat.ChatCompletion(
            id="c", object="chat.completion", created=1, model="m", choices=[choice], usage=usage
        )

    signs_in = completion("SignIn", email="ann@example.com").choices[0].message.model_dump()
    row = {"model": "m", "messages": [user("Hi"), signs_in, result("SignIn", "ann")]}
    assert replayed(tmp_path, row | {"response": completion("LookUp", id="7").model_dump()}).ok
    assert replayed(tmp_path, row | completion("Cancel", id="7").model_dump()).exit_status == 1


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "status"), [({}, 0), ({"is_error": False}, 0), ({"is_error": True}, 1)])
def test_what_the_anthropic_sdk_dumps_is_read(tmp_path, flag, status):
    types = pytest.importorskip("anthropic.types")

    def message(name, **arguments):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
        use = {"type": "tool_use", "id": name, "name": name, "input": arguments, "caller": {"type": "direct"}}
        content, usage = [thought, {"type": "text", "text": "A moment."}, use], {"input_tokens": 1, "output_tokens": 1}
        fields = {"id": "m", "type": "message", "role": "assistant", "model": "m", "stop_reason": "tool_use"}
        return types.Message(content=content, usage=usage, **fields).model_dump()

    answer = {"type": "tool_result", "tool_use_id": "SignIn", "content": [{"type": "text", "text": "ann"}], **flag}
    messages = [user("Hi"), message("SignIn", email="ann@example.com"), user([answer])]
    done = replayed(
        tmp_path, {"system": "Help.\nBe kind.", "messages": messages, "response": message("LookUp", id="7")}
    )
    assert (done.exit_status, done.unreadable, done.conversations[0].moves) == (status, [], 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "status"),
    [
        *((flag, 1) for flag in ({"error": True}, {"is_error": True}, {"isError": True}, {"error": {"code": 5}})),
        *(
            (flag, 1)
            for flag in ({"status": "error"}, {"status": "running"}, {"outcome": "denied"}, {"success": False})
        ),
        *((flag, 0) for flag in ({"status": "success"}, {"isError": False}, {"error": None}, {"name": "SignIn"})),
        *(({key: {"isError": True}}, 1) for key in ("metadata", "additional_kwargs", "artifact")),
        ({"exit_code": 1}, 2),
    ],
)
def test_every_formats_error_flag_is_honoured(flag, status):
    assert replay(DESK, [SIGN_IN[0], SIGN_IN[1] | flag, *used("LookUp", id="7")]).exit_status == status


def test_a_result_with_no_id_is_not_given_to_another_tool():
    asked = calls((None, "SignIn", {"email": "ann"}), (None, "HandOver", {}))
    assert replay(DESK, [asked, result(None, "ann") | {"name": "HandOver"}]).exit_status == 2


def test_no_move_is_checked_where_the_requires_is_broken(tmp_path):
    clause = '  requires {:error "four events at most"} |history| < 4\n  ensures Allowed'
    (spec := tmp_path / "spec.dfy").write_text((DESK / "spec.dfy").read_text().replace("  ensures Allowed", clause))
    assert replay(spec, CLEAN).ok
    done = replay(spec, [*CLEAN, *used("Cancel", id="8")])
    assert done.exit_status == 2 and "messages[7]" in done.text() and "four events at most" in done.text()
    assert replay(spec, [*UNREAD, *CLEAN]).exit_status == 1


@pytest.mark.slow
@pytest.mark.parametrize("filler", [" ", "\\", "a", "\n", "<"])
def test_long_speech_is_searched_for_calls_in_linear_time(filler):
    started = time.process_time()
    assert replay(DESK, [user("Hi"), says(f"Cancel {filler * 100_000}."), user("Thanks")]).ok
    assert time.process_time() - started < 10


@pytest.mark.parametrize(
    "message",
    [
        user("Thanks") | {"metadata": {"tool_calls": [CALL]}},
        {"role": "system", "content": "A tool ran.", "metadata": {"tool": "Cancel", "args": {"id": "7"}}},
        SIGN_IN[1] | {"additional_kwargs": {"tool_calls": [CALL]}},
        {"role": "tool", "tool_messages": [SIGN_IN[1]], "raw_data": CALL},
    ],
)
def test_a_call_that_shows_only_beside_a_message_that_is_not_the_agents_is_unread(message):
    done = replay(DESK, [*HELLO, SIGN_IN[0], message])
    assert done.exit_status == 2 and "messages[3]: this message records a tool call" in done.unreadable[0].cause


def test_other_messages_may_repeat_their_own_calls_and_define_tools():
    echo = {"metadata": {"tool": "SignIn", "input": "ann@example.com"}}
    definitions = {"metadata": {"tools": [{"name": "Cancel", "parameters": {"type": "object"}}]}}
    own = {"name": "restart_phone", "arguments": {}, "requestor": "user"}
    block = {"type": "tool_result", "tool_use_id": "c", "content": "ann"}
    opening = [
        {"role": "system", "content": "Help."} | definitions,
        user("Hi") | {"tool_calls": [own], "raw_data": own},
    ]
    for answer in (SIGN_IN[1], user([block])):
        assert replay(DESK, [*opening, SIGN_IN[0], answer | echo]).ok


@pytest.mark.parametrize(
    "labels",
    [
        {"format": "openai", "ended": "2026-01-02", "steps": [CALL]},
        {"format": 1, "ended": "done", "steps": [[CALL]]},
        {"format": "openai", "ended": True, "first_error": CALL},
    ],
)
def test_only_a_row_of_an_evaluation_may_have_steps(tmp_path, labels):
    assert replayed(tmp_path, {"messages": HELLO, **labels}).exit_status == 2


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (user([{"type": "tool_result", "tool_use_id": "c", "content": "ann"}]) | {"status": "error"}, 1),
        (user([{"type": "tool_result", "tool_use_id": "c", "content": "ann"}]) | {"status": "completed"}, 0),
        (user([{"type": "tool_result", "tool_use_id": "c", "content": "ann"}]) | {"metadata": {"isError": True}}, 1),
        ({"role": "tool", "tool_messages": [SIGN_IN[1]], "metadata": {"error": "timed out"}}, 1),
        (SIGN_IN[1] | {"metadata": {"ok": False}}, 1),
        (SIGN_IN[1] | {"metadata": {"status": "FAILED"}}, 1),
        (SIGN_IN[1] | {"metadata": '{"is_error": true}'}, 1),
        (SIGN_IN[1] | {"artifact": {"status": "failed"}}, 0),  # the status of a record, such as a payment
    ],
)
def test_an_error_flag_counts_wherever_its_message_holds_it(answer, status):
    assert replay(DESK, [SIGN_IN[0], answer, *used("LookUp", id="7")]).exit_status == status


def test_results_that_are_named_by_tool_name_are_not_swapped():
    """Ollama gives no ids. In order, the hand-over's reply would count as the success of the cancellation."""
    asked = calls((None, "Cancel", {"id": "7"}), (None, "HandOver", {}))
    handed_over = result(None, "ok") | {"tool_name": "HandOver"}
    refused = result(None, "Error: too late") | {"tool_name": "Cancel"}
    assert replay(DESK, [*CLEAN[:-2], asked, handed_over, refused]).exit_status == 2
    assert replay(DESK, [*CLEAN[:-2], asked, refused, handed_over]).ok
