// Arithmetic formulas in text. All of this file is trusted, and is true of severa.library.expressions.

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
