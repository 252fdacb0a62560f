// Recognising a name that a model has spelt a little differently.

/** The small letter for an ASCII capital, as a number; any other character's own number. */
function Folded(c: char): int
{
  if 'A' <= c <= 'Z' then c as int + 32 else c as int
}

/** How many characters the two share from their starts, ignoring case. */
function Likeness(a: string, b: string): (n: int)
  ensures 0 <= n <= |b|
  decreases |b|
{
  if a == "" || b == "" then 0
  else if Folded(a[0]) == Folded(b[0]) then 1 + Likeness(a[1..], b[1..])
  else 0
}
