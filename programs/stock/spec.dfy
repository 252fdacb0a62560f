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
  if text == [] then begun
  else if IsDigit(text[0]) then Mentioned(text[1..], 10 * begun + (text[0] as int - '0' as int))
  else begun + Mentioned(text[1..], 0)
}

/** Read a storekeeper's note, worded freely, and say how many items are on the shelf now. The model does the reading.
    Its calls are costly: make one guard call, of two samples at most, and take no vote. */
method {:agent} {:data "train.jsonl"} {:loss "exact"} Count(note: string, capacity: nat) returns (count: nat)
  ensures {:error "the shelf cannot hold that many"} count <= capacity
  ensures {:error "the note does not account for that many"} count <= Mentioned(note, 0)
