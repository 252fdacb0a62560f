// An agent that talks and calls tools, within rules that it cannot break. `Say` is speech; every other action is a tool.

datatype Action =
  | Say(text: string)
  | {:json "look_up_order"} {:result "Found"} LookUpOrder(id: string)
  | {:json "cancel_order"} {:result "Done"} {:reply "IsCancelled"} CancelOrder(id: string)

// Say what a good reply is, so that no error can pass for one: by a datatype with a field that it must have, or by a
// predicate on its text. Any other reply is `Failed`.
datatype Order = Order(id: string, status: string)
datatype Outcome = Heard(text: string) | Found(order: Order) | Done | Failed

predicate IsCancelled(reply: string)
{
  reply == "cancelled"
}

datatype Event = Event(action: Action, outcome: Outcome)

/** What the conversation has shown so far. Add what your rules need, and keep it up to date in `Learn`. */
datatype Known = Known(failed: set<Action>)

function Learn(k: Known, e: Event): Known
{
  if e.outcome.Failed? then k.(failed := k.failed + {e.action}) else k.(failed := {})
}

function Observed(history: seq<Event>): Known
{
  if history == [] then Known({}) else Learn(Observed(history[..|history| - 1]), history[|history| - 1])
}

// Two rules as examples. Each has an `ensures` on the agent below.

predicate NoBlindRetry(k: Known, a: Action)
{
  !a.Say? ==> a !in k.failed
}

predicate NotSilent(k: Known, a: Action)
{
  a.Say? ==> a.text != ""
}

// A model may propose any action. Name a real one when the agent runs: `--model Llm=MODEL`.
method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (a: Action)

/** Choose the next step in a conversation. */
method {:agent} {:guard} Step(history: seq<Event>) returns (a: Action)
  ensures {:error "that call has just failed: change it, or speak to the user"} NoBlindRetry(Observed(history), a)
  ensures {:error "say something, or call a tool"} NotSilent(Observed(history), a)
{
  a := Llm("Help the user. Use the tools where they are needed.", history);
  // The fallback, for when no proposal meets the rules. Dafny proves that it meets them all.
  a := Say("Sorry, I cannot do that.");
}
