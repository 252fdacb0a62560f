include "contracts/text.dfy"

const Greeting: string := "Dear \"customer\", "

method {:model "llm"} Llm(prompt: string) returns (reply: string)

/** Answer the customer's "message" politely. */
method {:agent} Reply(message: string, limit: int) returns (reply: string)
  requires limit >= 40
  ensures StartsWith(reply, Greeting)
  ensures reply[|reply| - 1] == '.'
  ensures |reply| <= limit
