datatype Slot = Slot(from: nat, until: nat)

predicate Overlap(a: Slot, b: Slot)
{
  a.from < b.until && b.from < a.until
}

method {:model "llm"} Llm(instructions: string, busy: seq<Slot>, now: nat) returns (from: nat)

/** Book the room. */
method {:agent} Reserve(busy: seq<Slot>, now: nat, length: nat) returns (slot: Slot)
  ensures slot.from >= now && slot.until == slot.from + length
  ensures forall i :: 0 <= i < |busy| ==> !Overlap(slot, busy[i])
