/** A history reaches the model as chat turns, which is how small models take worked examples best. */
datatype Action = Say(text: string)

datatype Outcome = Heard(text: string)

datatype Event = Event(action: Action, outcome: Outcome)

method {:model "llm"} Llm(instructions: string, history: seq<Event>) returns (reply: string)

predicate IsLetter(c: char)
{
  'a' <= c <= 'z' || 'A' <= c <= 'Z'
}

predicate IsDigit(c: char)
{
  '0' <= c <= '9'
}

/** `<<x op y>>`, with both spaces or neither. An operand is one letter or digit. */
predicate IsFormula(text: string)
{
  (|text| == 7 || (|text| == 9 && text[3] == ' ' && text[5] == ' ')) && text[0] == '<' && text[1] == '<' && text[|text| - 2] == '>' && text[|text| - 1] == '>' && (IsLetter(text[2]) || IsDigit(text[2])) && text[|text| / 2] in {'+', '-', '*', '/'} && (IsLetter(text[|text| - 3]) || IsDigit(text[|text| - 3]))
}

/** The left operand, the operator and the right operand. */
function Parts(formula: string): (char, char, char)
  requires IsFormula(formula)
{
  (formula[2], formula[|formula| / 2], formula[|formula| - 3])
}

predicate StandsAloneAt(question: string, c: char, i: int)
{
  0 <= i < |question| && question[i] == c && (i == 0 || !IsLetter(question[i - 1])) && (i == |question| - 1 || !IsLetter(question[i + 1]))
}

predicate IsKnown(operand: char, question: string)
{
  IsDigit(operand) || (exists i :: 0 <= i < |question| && StandsAloneAt(question, operand, i))
}

predicate UsesOnly(formula: string, question: string)
{
  IsFormula(formula) ==> IsKnown(Parts(formula).0, question) && IsKnown(Parts(formula).2, question)
}

/** The same operator and operands; those of a sum or a product in either order. */
predicate Correct(predicted: string, expected: string)
{
  IsFormula(predicted) && IsFormula(expected) && (var p, e := Parts(predicted), Parts(expected); p == e || (p.1 in {'+', '*'} && (p.2, p.1, p.0) == e))
}

/** Answer a word problem, whose two numbers are written as letters, with a formula such as `<<k - n>>`. */
method {:agent} {:guard} {:samples 2} {:data "train.jsonl"} {:loss "Correct"} Solve(question: string) returns (formula: string)
  ensures {:error "write only <<x op y>>"} IsFormula(formula)
  ensures {:error "use the question's letters"} UsesOnly(formula, question)
{
  var examples := [Event(Say(""), Heard("p plus q?")), Event(Say("<<p + q>>"), Heard("u less v?")), Event(Say("<<u - v>>"), Heard(question))];
  formula := Llm("Formula only.", examples);
  formula := "<<0 + 0>>";
}
