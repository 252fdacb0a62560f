datatype Interval = Interval(lo: int, hi: int)
datatype Booking = Book(slot: Interval) | NoRoom
predicate Disjoint(a: Interval, b: Interval) { a.hi <= b.lo || b.hi <= a.lo }
predicate ClearOf(slot: Interval, taken: seq<Interval>) { |taken| == 0 || (Disjoint(slot, taken[0]) && ClearOf(slot, taken[1..])) }
method {:model "llm"} Llm(task: string, taken: seq<Interval>, minutes: nat) returns (b: Booking)
/** Book the appointment within opening hours. */
method {:agent} Appoint(taken: seq<Interval>, minutes: nat, open: Interval) returns (b: Booking)
  requires minutes > 0
  ensures b.Book? ==> b.slot.hi - b.slot.lo == minutes && open.lo <= b.slot.lo && b.slot.hi <= open.hi
  ensures b.Book? ==> b.slot.lo % 15 == 0 && ClearOf(b.slot, taken)
