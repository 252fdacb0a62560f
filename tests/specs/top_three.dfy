method {:model "llm"} Llm(instructions: string, query: string, docs: seq<string>) returns (ids: seq<int>)
/** Pick the k most relevant documents. */
method {:agent} Retrieve(query: string, docs: seq<string>, k: nat) returns (ids: seq<nat>)
  requires k <= |docs|
  ensures |ids| == k
  ensures forall i | 0 <= i < |ids| :: ids[i] < |docs|
  ensures forall i, j | 0 <= i < |ids| && 0 <= j < |ids| && i != j :: ids[i] != ids[j]
