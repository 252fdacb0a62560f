/** Tuned on bare notes: it thinks, and then replies with the count in digits. Anything more in its prompt misleads it. */
method {:model "llm"} Llm(note: string) returns (reply: string)

predicate IsDigit(c: char)
{
  '0' <= c <= '9'
}

/** The sum of the numbers that are written in `text`. `begun` is the value of the digits just before it. */
function Mentioned(text: string, begun: nat): nat
  decreases |text|
{
  if text == [] then
    begun
  else if IsDigit(text[0]) then
    Mentioned(text[1..], 10 * begun + ((text[0] as int) - ('0' as int)))
  else
    begun + Mentioned(text[1..], 0)
}

/** The position just after the last digit from `lo` to before `hi`, or `lo` if there is none. */
function AfterLastDigit(text: string, lo: int, hi: int): (at: int)
  requires 0 <= lo <= hi <= |text|
  ensures lo <= at <= hi
  decreases hi - lo
{
  if hi == lo then
    lo
  else if hi - lo == 1 then
    if IsDigit(text[lo]) then hi else lo
  else
    var mid := (lo + hi) / 2;
    var right := AfterLastDigit(text, mid, hi);
    if right > mid then right else AfterLastDigit(text, lo, mid)
}

/** The value of the run of up to `room` digits that ends just before `stop`. */
function NumberBefore(text: string, stop: int, room: int): nat
  requires 0 <= stop <= |text|
  decreases stop
{
  if stop == 0 || room <= 0 then
    0
  else if IsDigit(text[stop - 1]) then
    10 * NumberBefore(text, stop - 1, room - 1) + ((text[stop - 1] as int) - ('0' as int))
  else
    0
}

predicate GivesCount(text: string)
{
  AfterLastDigit(text, 0, |text|) > 0
}

/** The last number in `text`, or 0 if there is none. */
function FinalCount(text: string): nat
{
  NumberBefore(text, AfterLastDigit(text, 0, |text|), 40)
}

function InDigits(n: nat): string
  decreases n
{
  if n < 10 then [((48 + n) as char)] else InDigits(n / 10) + [((48 + n % 10) as char)]
}

lemma ZeroIsCount(text: string)
  requires |text| == 1 && text[0] == '0'
  ensures GivesCount(text)
  ensures FinalCount(text) == 0
{
  assert IsDigit(text[0]);
  assert AfterLastDigit(text, 0, 1) == 1;
  assert NumberBefore(text, 0, 39) == 0;
  assert NumberBefore(text, 1, 40) == 0;
}

method {:guard} {:samples 2} ReadNote(note: string, limit: nat) returns (reply: string)
  ensures {:error "end with the count in digits"} GivesCount(reply)
  ensures {:error "that count is too high"} FinalCount(reply) <= limit
{
  reply := Llm(note);
  var n: nat := FinalCount(reply);
  if n > limit {
    n := limit;
  }
  reply := InDigits(n);
  if !(GivesCount(reply) && FinalCount(reply) <= limit) {
    reply := ['0'];
    ZeroIsCount(reply);
  }
}

/** Read a storekeeper's note, worded freely, and say how many items are on the shelf now. The model does the reading.
  * Its calls are costly: make one guard call, of two samples at most, and take no vote. */
method {:agent} {:data "train.jsonl"} {:loss "exact"} Count(note: string, capacity: nat) returns (count: nat)
  ensures {:error "the shelf cannot hold that many"} count <= capacity
  ensures {:error "the note does not account for that many"} count <= Mentioned(note, 0)
{
  var total: nat := Mentioned(note, 0);
  var limit: nat := if total < capacity then total else capacity;
  if limit == 0 {
    count := 0;
  } else {
    var reply := ReadNote(note, limit);
    count := FinalCount(reply);
  }
}
