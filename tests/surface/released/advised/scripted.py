import json


def refund(instructions, ticket, paid):
    if "thrifty" in instructions or len(ticket) % 3 == 0:
        return "Escalate"
    return {"kind": "Refund", "cents": paid + len(ticket) % 2}


def escalate(instructions, ticket, paid):
    return "Escalate"


def shop(instructions, history):
    if any(event.action.kind == "Cancel" for event in history):
        return {"kind": "Say", "text": "That is done. Goodbye."}
    return {"kind": "cancel", "id": 7}


def reflector(question):
    return json.dumps({"advice": "Be thrifty.", "add": [{"text": "Be thrifty.", "section": "strategies"}]})


def judge(prompt):
    return json.dumps({"analysis": "The second sum is off.", "wrong": [1]})


def decider(prompt):
    return json.dumps({"reasons": "It costs too much.", "decision": "skip"})
