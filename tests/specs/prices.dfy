method {:model "llm"} Llm(instructions: string, costs: map<string, real>) returns (prices: map<string, real>)
/** Reprice some products. */
method {:agent} Reprice(costs: map<string, real>, frozen: set<string>) returns (prices: map<string, real>)
  requires forall p :: p in costs ==> costs[p] > 0.0
  ensures prices.Keys <= costs.Keys - frozen
  ensures forall p :: p in prices ==> costs[p] <= prices[p] <= 2.0 * costs[p]
  ensures |prices| <= 5
