// Dafny programs as text. The externs here are trusted, and their bodies are in severa.library.dafny.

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
