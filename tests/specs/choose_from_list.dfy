method {:model "llm"} Llm(instructions: string, question: string, options: seq<string>) returns (choice: string)

/** Choose the option that best answers the question. */
method {:agent} Choose(question: string, options: seq<string>) returns (choice: string)
  requires |options| > 0
  ensures {:error "the choice is one of the options"} choice in options
