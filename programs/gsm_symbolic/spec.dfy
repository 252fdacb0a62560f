include "contracts/expressions.dfy"

// A history reaches the model as chat turns, which is how small models take worked examples best.
datatype Action = Say(text: string)
datatype Outcome = Heard(text: string)
datatype Event = Event(action: Action, outcome: Outcome)

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (reply: string)

predicate UsesOnly(formula: string, variables: map<string, Quantity>)
{
  NamesIn(formula) <= variables.Keys
}

predicate Correct(variables: map<string, Quantity>, predicted: string, expected: string)
{
  SameFormula(predicted, expected, variables)
}

/** Answer a word problem, whose numbers are written as {variables}, with a formula in those variables. */
method {:agent} {:data "train.jsonl"} {:loss "Correct"} Solve(question: string, variables: map<string, Quantity>)
  returns (formula: string)
  ensures {:error "the answer must be one arithmetic formula"} IsFormula(formula)
  ensures {:error "the formula may use only the question's numeric variables"} UsesOnly(formula, variables)
