// A very small model needs the examples. With the rules alone, it never writes a call.
const Instructions := @"Reply only in JSON.
User: Return order 8.
Assistant: {""name"": ""return"", ""arguments"": {""id"": 8}}
User: Cancel order 7.
Assistant: {""name"": ""cancel"", ""arguments"": {""id"": 7}}"

/** The step that `a` was missing, or else why it cannot be done. */
function Repair(k: Known, a: Action): (r: Action)
  ensures Allowed(k, r)
{
  if a.Say? then Say("Sorry, what can I do for you?")
  else if !k.signedIn then (if k.address == "" then Say("What is your email?") else Login(k.address))
  else if a.Login? then Say("You are logged in. What can I do for you?")
  else if !OwnOrder(k, a) then Say("That order is not in your account.")
  else if a.id !in k.status || a.Status? then Status(a.id)
  else if !CancelPending(k, a) then Say("Only a pending order can be cancelled, and this one is not.")
  else if !ReturnDelivered(k, a) then Say("Only a delivered order can be returned, and this one is not.")
  else Say(Summary([Describe(a)]))
}

method {:agent} {:guard} {:samples 2} Step(history: seq<Event>) returns (a: Action)
{
  a := Llm(Instructions, history);
  a := Repair(Observed(history), a);
}
