datatype Option<T> = None | Some(value: T)
datatype Meeting = Meeting(start: int, end: int)

predicate Free(busy: seq<Meeting>, start: int, length: int)
{
  forall m :: m in busy ==> start + length <= m.start || m.end <= start
}

method {:model "llm"} Llm(instructions: string, request: string, busy: seq<Meeting>) returns (slot: Option<int>)

/** Find a time for the meeting, in minutes from midnight. */
method {:agent} Schedule(request: string, busy: seq<Meeting>, length: int) returns (slot: Option<int>)
  requires 0 < length <= 480
  ensures slot.Some? ==> 540 <= slot.value && slot.value + length <= 1020 && Free(busy, slot.value, length)
  ensures {:error "give up only if the day is full"} slot.None? ==> forall t :: 540 <= t <= 1020 - length ==> !Free(busy, t, length)
