ghost predicate Occurs(w: string, s: string) { exists i :: 0 <= i <= |s| - |w| && At(w, s, i) }
ghost predicate At(w: string, s: string, i: int) { 0 <= i && i + |w| <= |s| && s[i..i + |w|] == w }
method {:model "llm"} Llm(instructions: string, question: string) returns (advice: string)
/** Give general advice. */
method {:agent} Advise(question: string, notice: string) returns (advice: string)
  requires |notice| <= 100
  ensures Occurs(notice, advice) && |advice| <= 500
