include "fallbacks/shop.dfy"

// The guard keeps the policy, so the prompt can be spent on examples, which a very small model needs.
const Instructions := @"Reply only in JSON.
User: Return order 8.
Assistant: {""name"": ""return"", ""arguments"": {""id"": 8}}
User: Cancel order 7.
Assistant: {""name"": ""cancel"", ""arguments"": {""id"": 7}}"

method {:agent} {:guard} {:samples 2} Step(history: seq<Event>) returns (a: Action)
{
  a := Llm(Instructions, history);
  a := Repair(Observed(history), a);
}
