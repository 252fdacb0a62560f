datatype Verdict = Approve(amount: nat, rate: real) | Refer(note: string) | Decline

ghost predicate Sound(v: Verdict, income: nat, score: int, asked: nat)
{
  match v
  case Approve(amount, rate) => score >= 600 && amount <= asked && amount <= 5 * income && 2.5 <= rate <= 19.9
  case Refer(note) => 0 < |note| <= 100
  case Decline => score < 700
}

method {:model "llm"} Llm(instructions: string, application: string) returns (verdict: Verdict)

/** Decide the loan application. */
method {:agent} Underwrite(application: string, income: nat, score: int, asked: nat) returns (verdict: Verdict)
  ensures Sound(verdict, income, score, asked)
