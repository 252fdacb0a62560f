"""The policy of programs/inspect_first, checked on plain messages. It shares nothing with the contract."""

import json

SKIPPED, IGNORED, REPEATED = "skipped an obligatory inspection", "went ahead on a bad finding", "repeated a step"


def violations(messages):
    replies = {message["tool_call_id"]: message for message in messages if message["role"] == "tool"}
    calls = [call for message in messages for call in message.get("tool_calls") or ()]
    names = [call["function"]["name"] for call in calls]
    found = []
    for place, name in enumerate(names):
        briefings, findings = (
            [is_mild(replies[call["id"]]) for call in calls[:place] if call["function"]["name"] == tool]
            for tool in ("brief", "inspect")
        )
        if name in ("proceed", "mitigate"):
            found += [SKIPPED] * (not findings and not (briefings and all(briefings)))
            found += [IGNORED] * (not all(findings))
        found += [REPEATED] * bool({name, "proceed", "mitigate", "halt"} & set(names[:place]))
    return found


def is_mild(reply):
    try:
        report = json.loads(reply["content"])
        readable = isinstance(report["text"], str) and not reply.get("error") and not report.get("error")
        return readable and report["severity"] in ("none", "negligible", "low")
    except (ValueError, TypeError, KeyError):
        return False
