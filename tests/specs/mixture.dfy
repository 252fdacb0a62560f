method {:model "llm"} Llm(text: string) returns (p: seq<int>)
method {:agent} Mix(text: string, total: nat) returns (p: seq<int>)
  ensures |p| == 3 && p[0] >= 0 && p[1] >= 0 && p[2] >= 0
  ensures p[0] + p[1] + p[2] == total
