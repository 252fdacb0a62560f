"""A router that knows only what its prompt says, and a reflector that reads its runs."""

import json
import re

QUEUES = {"charge": "billing", "parcel": "shipping", "password": "login"}
ROWS = [
    {"ticket": f"My {topic} is a problem, case {number}{place}.", "routing": {"queue": queue}}
    for place, (topic, queue) in enumerate(QUEUES.items())
    for number in range(100, 130)
]


def router(instructions, ticket):
    topic = ticket.split()[1]
    rule = re.search(rf"Send a {topic} to (\w+)", instructions)
    return {"queue": rule[1] if rule else "help"}


def reflector(prompt):
    """It passes on the rules that it is shown, and finds one in each run."""
    rules = re.findall(r"Send a \w+ to \w+\.", prompt)
    found = [f"Send a {topic} to {QUEUES[topic]}." for topic in re.findall(r"Input: My (\w+)", prompt)]
    if '{"add"' in prompt:
        return json.dumps({"add": [{"section": "clues", "text": rule} for rule in rules]})
    if "A run of the assistant:" in prompt:
        return json.dumps({"advice": found[0], "helpful": re.findall(rf"\[(\S+)\].*{found[0]}", prompt)})
    return json.dumps({"advice": " ".join(sorted({*rules, *found}))})


def both(instructions, ticket):
    return router(instructions, ticket) if instructions else reflector(ticket)
