method {:model "llm"} Llm(text: string) returns (p: map<string, real>)
method {:agent} Probs(text: string) returns (p: map<string, real>)
  ensures p.Keys == {"spam", "ham"}
  ensures p["spam"] >= 0.0 && p["ham"] >= 0.0 && p["spam"] + p["ham"] == 1.0
