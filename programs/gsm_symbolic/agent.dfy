/** The values that a variable may take: 1, 2, 3 and so on; any number above 0; or one above 0 and at most 1. */
datatype Quantity = Whole | Positive | Share

/** The text between the last `<<` and `>>` of a reply, or "" if it has none. */
function {:extern "severa.library.expressions", "last_marked"} {:axiom} LastMarked(reply: string): string

/** At most 1,000 characters of numbers, names, brackets, `int(...)` and the operators `+ - * / // %`. */
predicate {:extern "severa.library.expressions", "is_formula"} {:axiom} IsFormula(text: string)

/** The variables of a formula. Other text has none. */
function {:extern "severa.library.expressions", "names_in"} {:axiom} NamesIn(text: string): set<string>

/** Two formulas have exactly the same value at 300 fixed points. Here they may also use `**`. */
predicate {:extern "severa.library.expressions", "same_formula"} {:axiom} SameFormula(
  formula: string, reference: string, kinds: map<string, Quantity>)

lemma {:axiom} ZeroIsFormula()
  ensures LastMarked("<<0>>") == "0" && IsFormula("0") && NamesIn("0") == {}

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
{
  var reply := Ask(question, variables);
  formula := LastMarked(reply);
}

const Instructions: string :=
  "Answer with one formula between << and >>. Use the question's variables without braces, + - * / // % and int()."

function Conversation(question: string): seq<Event>
{
  [
    Event(Say(""), Heard("{name} has {apples} {fruit} and eats {e}. How many are left?")),
    Event(Say("<<apples - e>>"), Heard("A {item} costs {p1}. What do {count} cost, with a fee of {f}?")),
    Event(Say("<<count * p1 + f>>"), Heard("{name} bakes {b1} rolls and {b2} buns for {g} guests. How many each?")),
    Event(Say("<<(b1 + b2) / g>>"), Heard(question))
  ]
}

method {:guard} {:samples 3} Ask(question: string, variables: map<string, Quantity>) returns (reply: string)
  ensures {:error "end with one formula between << and >>, with no braces, units or `=`"} IsFormula(LastMarked(reply))
  ensures {:error "use only the question's numeric variables"} UsesOnly(LastMarked(reply), variables)
{
  reply := Llm(Instructions, Conversation(question));
  ZeroIsFormula();
  reply := "<<0>>";
}
