"""Builders of logged messages for the desk."""

import json

from tests.support import ROOT

DESK = ROOT / "programs" / "desk"


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*made, text=None):
    """Each call is an id, a name and its arguments."""
    listed = [{"id": id, "function": {"name": name, "arguments": json.dumps(args)}} for id, name, args in made]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def used(name, reply="ok", **arguments):
    return [calls(("c", name, arguments)), result("c", reply if isinstance(reply, str) else json.dumps(reply))]


SIGN_IN = used("SignIn", "ann", email="ann@example.com")
CLEAN = [
    user("Cancel 7."),
    *SIGN_IN,
    *used("LookUp", {"owner": "ann", "pending": True}, id="7"),
    *used("Cancel", id="7"),
]
UNREAD = [user("Cancel 7."), *used("Cancel", id="7")]
