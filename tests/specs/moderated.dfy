predicate {:extern "moderation", "is_clean"} IsClean(text: string)
const Apology: string := "Sorry, I cannot help with that."
lemma {:axiom} ApologyIsClean() ensures IsClean(Apology)
method {:model "llm"} Llm(instructions: string, message: string) returns (reply: string)
/** Reply to the message. */
method {:agent} Reply(message: string) returns (reply: string)
  ensures {:error "the reply passes moderation"} IsClean(reply)
  ensures |reply| <= 280
