include "contracts/annotation.dfy"

method {:model "llm"} Llm(instructions: string, program: string, feedback: string) returns (reply: string)

/** Add invariants, assertions and decreases clauses to a Dafny program until it verifies. Change nothing else. */
method {:agent} {:data "train.jsonl"} {:loss "Verified"} Annotate(program: string) returns (annotated: string)
  ensures {:error "give the whole program unchanged, adding only `invariant`, `decreases` and `assert`"}
    OnlyAddsAnnotations(program, annotated)

predicate Verified(annotated: string)
{
  Verifies(annotated)
}
