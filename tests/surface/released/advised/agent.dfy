datatype Decision = Refund(cents: int) | Deny(reason: string) | Escalate

method {:model "llm"} Llm(instructions: string, ticket: string, paid: nat) returns (d: Decision)

/** `x`, or `hi` if that is less. */
function AtMost(x: int, hi: int): int
{
  if x > hi then hi else x
}

function DescribeInt(n: int): string
  decreases (if n < 0 then 1 - n else n)
{
  var digits := "0123456789";
  if n < 0 then
    "-" + DescribeInt(-n)
  else if n < 10 then [digits[n]] else DescribeInt(n / 10) + [digits[n % 10]]
}

method WriteInstructions(ticket: string, paid: nat, days: nat) returns (text: string)
{
  text := "Decide a customer's refund request. Refund what the ticket justifies; escalate what is unclear.\nRules for `d`:\n- a refund is positive and at most what was paid\n- no refunds after 30 days";
  text := text + "\ndays: " + DescribeInt(days);
}

predicate Acceptable(ticket: string, paid: nat, days: nat, d: Decision)
{
  (d.Refund? ==> 0 < d.cents && d.cents <= paid) && (days > 30 ==> !d.Refund?)
}

/** Decide a customer's refund request. Refund what the ticket justifies; escalate what is unclear. */
method {:agent} {:data "tickets.csv"} {:guard} Decide(ticket: string, paid: nat, days: nat) returns (d: Decision)
  ensures {:error "a refund is positive and at most what was paid"} d.Refund? ==> 0 < d.cents <= paid
  ensures {:error "no refunds after 30 days"} days > 30 ==> !d.Refund?
{
  var instructions: string := WriteInstructions(ticket, paid, days);
  d := Llm(instructions, ticket, paid);
  if d != Refund(0) {
    var repaired: Decision := if d.Refund? then Refund(AtMost(d.cents, paid)) else d;
    if Acceptable(ticket, paid, days, repaired) {
      d := repaired;
      return;
    }
  }
  d := Escalate;
}
