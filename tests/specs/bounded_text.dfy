method {:model "llm"} Llm(instructions: string, article: string) returns (summary: string)

/** Summarise the article on one line. */
method {:agent} Summarise(article: string, limit: nat) returns (summary: string)
  requires limit >= 1
  ensures {:error "the summary is not empty and not too long"} 0 < |summary| <= limit
  ensures {:error "the summary is one line"} forall i :: 0 <= i < |summary| ==> summary[i] != '\n'
