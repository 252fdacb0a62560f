datatype Option<T> = None | Some(value: T)
method {:model "llm"} Llm(question: string) returns (reply: string)
/** Find a proper factor. */
method {:agent} Factor(n: nat) returns (f: Option<nat>)
  requires n >= 2
  ensures f.Some? ==> 1 < f.value < n && n % f.value == 0
