"""Programs whose model returns a given type."""

import re
from functools import cache

from tests.support import program_of

DECLARATIONS = """
datatype Option<T> = None | Some(value: T)
datatype Decision = Refund(cents: int) | Deny(reason: string) | Escalate
datatype Tree<T> = Leaf | Branch(left: Tree<T>, item: T, right: Tree<T>)
datatype Rose = Rose(mark: char, children: seq<Rose>)
datatype Item = {:json "on-sale"} OnSale({:json "type"} sort: nat) | {:json "sold out"} SoldOut
datatype Note = Note(title: Option<string>, stars: Option<nat>)
datatype Box = Box(value: int)
datatype Unit = Unit
"""
RESULTS = [
    *["r: bool", "r: int", "r: nat", "r: real", "r: char", "r: seq<string>", "r: set<int>", "r: multiset<bool>"],
    *["r: map<string, int>", "r: map<int, Item>", "r: (int, string)", "r: Decision", "r: Option<Decision>"],
    *["r: Option<Option<int>>", "r: Option<Note>", "r: Tree<Tree<bool>>", "r: Rose", "r: Item", "r: Note"],
    *["r: Box", "r: Option<Box>", "r: Unit", "value: int, why: string"],
]


@cache
def returning(results):
    names = ", ".join(re.findall(r"(\w+):", results))
    return program_of(
        f"""{DECLARATIONS}
        method {{:model "llm"}} Llm(question: string) returns ({results})
        method {{:agent}} {{:guard}} {{:samples 1}} Ask() returns ({results}) {{ {names} := Llm("?"); }}"""
    )
