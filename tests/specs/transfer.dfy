datatype Action = Transfer(source: string, target: string, cents: nat) | Ask(question: string)
predicate Legal(balances: map<string, nat>, a: Action) {
  a.Transfer? ==> a.source in balances && a.target in balances && a.source != a.target && a.cents <= balances[a.source]
}
method {:model "llm"} Llm(prompt: string, request: string, balances: map<string, nat>) returns (a: Action)
/** Carry out the banking request. */
method {:agent} Bank(request: string, balances: map<string, nat>) returns (a: Action)
  ensures Legal(balances, a)
  ensures a.Ask? ==> a.question != ""
