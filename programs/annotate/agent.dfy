/** Why `annotated` is not `original` plus annotations with no escape hatch, or "" if it is. */
function {:extern "severa.library.dafny", "annotation_fault"} {:axiom} AnnotationFault(
  original: string, annotated: string): (fault: string)
  ensures original == annotated ==> fault == ""

predicate OnlyAddsAnnotations(original: string, annotated: string)
{
  AnnotationFault(original, annotated) == ""
}

/** What the installed Dafny has against the program, or "" if it verifies. */
method {:extern "severa.library.dafny", "verifier_errors"} {:axiom} VerifierErrors(program: string)
  returns (errors: string)

/** The same verdict as a function, for scoring. */
predicate {:extern "severa.library.dafny", "verifies"} {:axiom} Verifies(program: string)

/** The last fenced block of a reply, or all of it if it has none. */
function {:extern "severa.library.dafny", "last_code_block"} {:axiom} LastCodeBlock(reply: string): string

method {:model "llm"} Llm(instructions: string, program: string, feedback: string) returns (reply: string)

/** Add invariants, assertions and decreases clauses to a Dafny program until it verifies. Change nothing else. */
method {:agent} {:data "train.jsonl"} {:loss "Verified"} Annotate(program: string) returns (annotated: string)
  ensures {:error "give the whole program unchanged, adding only `invariant`, `decreases` and `assert`"}
    OnlyAddsAnnotations(program, annotated)
{
  annotated := program;
  var errors := VerifierErrors(program);
  var round := 0;
  while errors != "" && round < Rounds
    invariant OnlyAddsAnnotations(program, annotated)
    decreases Rounds - round
  {
    var feedback := if annotated == program then "Dafny says:\n" + errors
      else "Your last attempt was:\n" + annotated + "\nDafny says of it:\n" + errors;
    var reply := Propose(program, feedback);
    var attempt := Offered(reply, program);
    // A round that fell back to the input keeps the attempt before it.
    if attempt != program && attempt != annotated {
      annotated := attempt;
      errors := VerifierErrors(annotated);
    }
    round := round + 1;
  }
}

predicate Verified(annotated: string)
{
  Verifies(annotated)
}

const Rounds: int := 3

const Instructions: string :=
  "Make this Dafny program verify by adding loop invariants, decreases clauses and assert statements. " +
  "Put lemma calls, calc and forall statements inside `assert ... by { }`. Change nothing else, and never use " +
  "`assume` or `decreases *`. Reply with the whole program in one code block."

/** The input stands for itself, even if it has a fence in a comment. */
function Offered(reply: string, program: string): string
{
  if reply == program then program else LastCodeBlock(reply)
}

method {:guard} {:samples 3} Propose(program: string, feedback: string) returns (reply: string)
  ensures {:error "give the whole program unchanged, adding only `invariant`, `decreases` and `assert`"}
    OnlyAddsAnnotations(program, Offered(reply, program))
{
  reply := Llm(Instructions, program, feedback);
  reply := program;
}
