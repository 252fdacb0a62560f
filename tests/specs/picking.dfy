method {:model "llm"} Llm(prompt: string) returns (order: map<string, int>)
/** Take what the order needs from the shelves. */
method {:agent} Pick(request: string, stock: map<string, nat>) returns (order: map<string, int>)
  ensures forall k :: k in order ==> k in stock && 0 < order[k] <= stock[k]
